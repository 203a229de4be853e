#pragma once

#include "shardwell/worker.h"
#include "train/config.h"

namespace shardwell::train {

/// One worker's part in a training job, from reading the data to writing the results.
void train(Worker& worker, const Config& config);

}  // namespace shardwell::train
