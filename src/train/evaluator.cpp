#include "train/evaluator.h"

#include <fmt/format.h>

#include "shardwell/cpu.h"
#include "train/event_file.h"
#include "train/learner.h"
#include "train/origin.h"

namespace shardwell::train {

void Evaluator::score(Worker& copy) {
  const FlushDenormals flush;
  Progress silence(false);
  const Origin origin(copy, config_);
  if (!corpus_) corpus_ = origin.load_corpus(silence.narrator());
  if (!corpus_->validation)
    throw Error(ErrorCategory::usage, "an evaluator needs --validation or --validation-split");

  const RunState state = run_state_in(copy.resumed().bytes).value();
  const Plan plan(config_, *corpus_, copy, state.batch, silence.narrator());
  Learner learner(copy, config_, *corpus_, plan, nullptr, silence);
  Tally tally = learner.validation_tally();
  learner.validate({0, plan.validation_rows}, tally);

  const std::uint64_t step = copy.resumed().step;
  try {
    if (config_.out)
      append_events(*config_.out / kEventsFolder / "evaluator", step,
                    tally.metrics("checkpoint/val_"));
  } catch (const std::runtime_error& fault) {
    Progress(true).line(
        fmt::format("shardwell: WARNING: {}. The job goes on without it", fault.what()));
  }
  Progress(true).line(
      fmt::format("checkpoint of step {}  {}", step, describe(tally.metrics("val_"))));
}

}  // namespace shardwell::train
