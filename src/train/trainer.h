#pragma once

#include "shardwell/worker.h"
#include "train/config.h"

namespace shardwell::train {

/// Runs one worker of `shardwell train`, from reading the data to writing the results.
void train(Worker& worker, const TrainConfig& config);

}  // namespace shardwell::train
