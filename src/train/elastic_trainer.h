#pragma once

#include "shardwell/worker.h"
#include "train/config.h"

namespace shardwell::train {

/// Runs one worker of a training job on standing servers.
void train_elastically(Worker& worker, const TrainConfig& config);

}  // namespace shardwell::train
