#pragma once

// The whole API, which needs only the standard library. Start at `run` in job.h.
//
// Later releases append fields, enumerators and alternatives. Name the fields that you set, give
// each switch a default, and use no structured bindings on these structs.

#include "shardwell/buffer.h"
#include "shardwell/checkpoints.h"
#include "shardwell/counter.h"
#include "shardwell/cpu.h"
#include "shardwell/error.h"
#include "shardwell/handle.h"
#include "shardwell/initializer.h"
#include "shardwell/job.h"
#include "shardwell/optimizer.h"
#include "shardwell/options.h"
#include "shardwell/queue.h"
#include "shardwell/reader.h"
#include "shardwell/record.h"
#include "shardwell/shape.h"
#include "shardwell/step.h"
#include "shardwell/table.h"
#include "shardwell/tasks.h"
#include "shardwell/tensor.h"
#include "shardwell/version.h"
#include "shardwell/work_queue.h"
#include "shardwell/worker.h"
