#include "server/continuity.h"

namespace shardwell::server {

Continuity::Continuity(const wire::Context& context, checkpoint::Disk* disk, Registry& registry,
                       Sequencer& sequencer, Counters& counters)
    : context_(context),
      disk_(disk),
      registry_(registry),
      sequencer_(sequencer),
      counters_(counters) {
  if (disk == nullptr) {
    joined_.emplace();
  } else {
    restorer_.emplace(context, *disk, registry,
                      [this](Restorer::Outcome outcome) { begin(std::move(outcome)); });
  }
}

void Continuity::begin(Restorer::Outcome outcome) {
  checkpoint::Manifest& manifest = outcome.manifest;
  if (outcome.is_inherited) {
    joined_ = {0, std::move(manifest.remembered), true};
    has_changed_ = true;
  } else {
    joined_ = {manifest.step, remembered_ = std::move(manifest.remembered), false};
    sequencer_.resume_after(manifest.step);
    for (const auto& [name, value] : manifest.counters) counters_[name] = value;
  }
  if (saves()) curator_.emplace(context_, *disk_, std::move(outcome.damaged));
  for (const auto& [worker, ticket] : std::exchange(joining_, {})) join(worker, ticket);
}

void Continuity::join(wire::WorkerIndex worker, wire::Ticket ticket) {
  if (joined_) return context_.reply(worker, ticket, *joined_);
  joining_.emplace_back(worker, ticket);
}

void Continuity::remember(std::string bytes) {
  remembered_ = std::move(bytes);
  note_change();
}

void Continuity::tick(wire::Duration elapsed) {
  // After a signal the next step is the last, and is saved. But it may be long in coming.
  constexpr std::chrono::seconds kWaitForLastStep(1);
  if (!curator_ || curator_->is_saving()) return;
  const double period = context_.settings.checkpoints->every_seconds;
  since_save_ += elapsed;
  if (is_interrupted_) since_interrupt_ += elapsed;
  is_due_ |= period > 0 && since_save_ >= std::chrono::duration<double>(period);
  if (saves_by_itself() && has_changed_ && !ended_ &&
      (is_due_ || since_interrupt_ >= kWaitForLastStep))
    save();
}

void Continuity::issue(wire::Order order) {
  note_change();
  const std::uint64_t period = saves() ? context_.settings.checkpoints->every_steps : 0;
  is_due_ |= period > 0 && order.step % period == 0;
  order.should_stop = is_interrupted_;
  order.wants_checkpoint = saves() && !saves_by_itself() && (is_due_ || is_interrupted_);
  context_.tell_every_ps(std::move(order));
  if (saves_by_itself() && is_due_) save();
}

void Continuity::save(std::function<void()> stored) {
  checkpoint::Manifest manifest{
      .step = sequencer_.steps(), .seed = context_.settings.seed, .remembered = remembered_};
  const std::vector<wire::VariableId> variables = registry_.created();
  for (const wire::VariableId id : variables)
    manifest.variables.push_back({registry_.spec(id), {}});
  for (const auto& [name, value] : counters_) manifest.counters.push_back({name, value});
  curator_.value().save(std::move(manifest), variables, std::move(stored));
  has_changed_ = is_due_ = false;
  since_save_ = since_interrupt_ = {};
}

bool Continuity::advance() {
  if (!ended_ || (curator_ && curator_->is_saving())) return false;
  const std::function<void()> ended = std::exchange(ended_, {});
  const bool has_failed = curator_ && !curator_->last_fault().empty();
  if (saves_by_itself() && (has_changed_ || has_failed)) {
    save(ended);
  } else if (has_failed) {
    throw Error(ErrorCategory::storage, curator_->last_fault());
  } else {
    ended();
  }
  return true;
}

}  // namespace shardwell::server
