#include "train/checkpoint_scorer.h"

#include <fmt/format.h>

#include "shardwell/cpu.h"
#include "train/report/event_file.h"
#include "train/training_session.h"
#include "train/warm_start.h"

namespace shardwell::train {

void CheckpointScorer::score(Worker& copy) {
  const FlushDenormals flush;
  Console silence(false);
  const WarmStart origin(copy, config_);
  if (!training_data_) training_data_ = origin.load_training_data(silence.logger());
  if (!training_data_->validation)
    throw Error(ErrorCategory::usage, "an evaluator needs --validation or --validation-split");

  const RunState state = run_state_in(copy.resumed().bytes).value();
  const TrainingPlan plan(config_, *training_data_, copy, state.batch, silence.logger());
  TrainingSession session(copy, config_, *training_data_, plan, nullptr, silence);
  MetricAccumulator accumulator = session.validation_accumulator();
  session.validate({0, plan.validation_rows}, accumulator);

  const std::uint64_t step = copy.resumed().step;
  try {
    if (config_.out)
      append_events(*config_.out / kEventsFolder / "evaluator", step,
                    accumulator.metrics("checkpoint/val_"));
  } catch (const std::runtime_error& fault) {
    Console(true).line(
        fmt::format("shardwell: WARNING: {}. The job goes on without it", fault.what()));
  }
  Console(true).line(
      fmt::format("checkpoint of step {}  {}", step, describe(accumulator.metrics("val_"))));
}

}  // namespace shardwell::train
