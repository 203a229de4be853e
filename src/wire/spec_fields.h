#pragma once

#include <tuple>

#include "shardwell/checkpoints.h"
#include "shardwell/work_queue.h"
#include "store/spec.h"
#include "store/table/keys.h"
#include "wire/archive.h"

// The wire order of structs that belong to other modules. A structured binding must name every
// member, so adding one to such a struct stops this file from compiling until it is listed.
// Checkpoints store variables in this order too, so a member may only be appended.

// NOLINTNEXTLINE(*-macro-usage)
#define SHARDWELL_FIELDS(Type, ...) \
  template <>                       \
  struct Fields<Type> {             \
    static auto of(auto& value) {   \
      auto& [__VA_ARGS__] = value;  \
      return std::tie(__VA_ARGS__); \
    }                               \
  }

namespace shardwell::wire {

SHARDWELL_FIELDS(Checkpoints, every_steps, every_seconds, keep, manual, on_signals);
SHARDWELL_FIELDS(Work, begin, end);
SHARDWELL_FIELDS(Constant, constant);
SHARDWELL_FIELDS(Uniform, low, high);
SHARDWELL_FIELDS(Normal, mean, stddev);
SHARDWELL_FIELDS(Sgd, lr, weight_decay);
SHARDWELL_FIELDS(Momentum, lr, momentum, dampening, nesterov, weight_decay);
SHARDWELL_FIELDS(Adam, lr, beta1, beta2, eps, weight_decay);
SHARDWELL_FIELDS(AdamW, lr, beta1, beta2, eps, weight_decay);
SHARDWELL_FIELDS(Adagrad, lr, lr_decay, weight_decay, initial_accumulator, eps);
SHARDWELL_FIELDS(RowwiseAdagrad, lr, lr_decay, weight_decay, initial_accumulator, eps);
SHARDWELL_FIELDS(RmsProp, lr, alpha, eps, weight_decay, momentum, centered);
SHARDWELL_FIELDS(Ftrl, lr, beta, l1, l2);
SHARDWELL_FIELDS(StepDecay, every, factor);
SHARDWELL_FIELDS(CosineDecay, steps, floor);
SHARDWELL_FIELDS(Schedule, warmup_steps, decay);
SHARDWELL_FIELDS(store::KeyRange, first, last);
SHARDWELL_FIELDS(store::RetentionPolicy, admit_after, evict_after, evict_when_full);
SHARDWELL_FIELDS(store::OptimizerConfig, optimizer, schedule, clip_value, retention, convention);
SHARDWELL_FIELDS(store::VariableSpec, name, shape, init, config, is_table, storage);

}  // namespace shardwell::wire

#undef SHARDWELL_FIELDS
