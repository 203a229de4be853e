#include "runtime/api/task_client.h"

#include <fmt/format.h>

#include <random>
#include <utility>

#include "runtime/api/api_access.h"
#include "runtime/bootstrap/collective.h"
#include "wire/records.h"

namespace shardwell::runtime {
namespace {

constexpr QueueOptions kTaskQueues{.capacity = 1 << 20};
constexpr std::uint64_t kMostHolders = 3;
constexpr std::int32_t kNoError = -1;

std::vector<Field> task_fields() {
  return {{"id", Type::int64},
          {"function", Type::uint8, {kAnyExtent}},
          {"argument", Type::uint8, {kAnyExtent}}};
}

std::vector<Field> result_fields() {
  return {{"id", Type::int64}, {"error", Type::int32}, {"text", Type::uint8, {kAnyExtent}}};
}

std::string_view text_of(const Array& array) {
  return {array.values<char>().data(), array.bytes().size()};
}

}  // namespace

TaskClient::TaskClient(std::shared_ptr<RankRuntime> node, std::string_view name)
    : node_(std::move(node)),
      worker_(ApiAccess::make<Worker>(node_)),
      name_(fmt::format("shardwell/{}", name)),
      results_(worker_.queue(name_ + "/results", result_fields(), kTaskQueues)),
      next_id_(std::int64_t{std::random_device()()} << 30U) {
  queue_for({});
}

const Queue& TaskClient::queue_for(const Pin& pin) {
  require(!pin.worker || !pin.tag, "a task is pinned to a worker or to a tag, not to both");
  const std::string name = pin.worker ? fmt::format("{}/worker/{}", name_, *pin.worker)
                           : pin.tag  ? fmt::format("{}/tag/{}", name_, *pin.tag)
                                      : name_;
  if (!queues_.contains(name))
    queues_.emplace(name, worker_.queue(name, task_fields(), kTaskQueues));
  return queues_.at(name);
}

bool TaskClient::is_alone() const { return worker_.count() == 1 && !worker_.is_elastic(); }

void TaskClient::define(std::string_view name, Tasks::Function function) {
  store::check_name(name);
  functions_[std::string(name)] = std::move(function);
}

void TaskClient::serve(const std::vector<std::string>& tags) {
  std::vector<std::string> pinned{queue_for({.worker = worker_.index()}).name()};
  for (const std::string& tag : tags) pinned.push_back(queue_for({.tag = tag}).name());
  while (!worker_.should_stop() && serve_one(pinned)) {
  }
}

bool TaskClient::serve_one(const std::vector<std::string>& pinned) {
  const wire::QueueAnswer taken = call_queue(*node_, {name_, wire::PopRecord{pinned, true}},
                                             ": nobody schedules tasks, or closes them");
  if (taken.records.empty()) return false;
  const Record task = wire::decode_record(taken.records.front(), task_fields());
  const auto result = [&](std::int32_t error, std::string_view text) {
    return wire::encode_record({task[0], error, text}, results_.fields(), results_.name());
  };
  wire::PushRecord push{.record = {}, .ends_hold = true};
  try {
    push.record = result(kNoError, run(task, taken.count));
  } catch (...) {
    const Error error = protocol::current_error("it", ErrorCategory::program);
    push.record = result(static_cast<std::int32_t>(error.category()),
                         fmt::format("the task \"{}\" on {}: {}", text_of(task[1]),
                                     node_->describe(), error.what()));
  }
  return call_queue(*node_, {results_.name(), std::move(push)}).outcome ==
         wire::QueueAnswer::Outcome::done;
}

std::string TaskClient::run(const Record& task, std::uint64_t holders) {
  if (holders >= kMostHolders) {
    throw Error(ErrorCategory::program,
                fmt::format("{} workers were lost while they ran it, so it is given up", holders));
  }
  const auto function = functions_.find(text_of(task[1]));
  require(function != functions_.end(), "that worker has defined no such function");
  return function->second(text_of(task[2]));
}

std::shared_ptr<TaskOutcome> TaskClient::schedule(std::string_view function,
                                                  std::string_view argument, const Pin& pin) {
  if (pin.worker && !is_alone()) {
    require(*pin.worker != worker_.index(), "a task is pinned to the worker that schedules it");
  }
  if (pin.worker &&
      (*pin.worker < 0 || (*pin.worker >= worker_.count() && !worker_.is_elastic()))) {
    throw Error(ErrorCategory::usage, fmt::format("a task is pinned to worker {}, but there are {}",
                                                  *pin.worker, worker_.count()));
  }
  has_scheduled_ = true;
  worker_.sit_out();
  while (pending_.size() >= kTaskQueues.capacity) collect();
  if (is_closed_ || !queue_for(pin).push({next_id_, function, argument}))
    throw Error(ErrorCategory::usage, "these Tasks are closed, and take no more");
  return pending_[next_id_++] = std::make_shared<TaskOutcome>();
}

void TaskClient::collect() {
  if (is_alone() && results_.size() == 0) {
    std::vector<std::string> all;
    all.reserve(queues_.size());
    for (const auto& [name, queue] : queues_) all.push_back(name);
    serve_one(all);
  }
  const wire::QueueAnswer taken = call_queue(*node_, {results_.name(), wire::PopRecord{}},
                                             ": no worker takes the tasks that are left");
  require(!taken.records.empty(), "tasks were closed before this one had run");
  const Record result = wire::decode_record(taken.records.front(), results_.fields());
  const auto entry = pending_.extract(result[0].values<std::int64_t>()[0]);
  if (!entry) return;
  TaskOutcome& outcome = *entry.mapped();
  outcome.is_done = true;
  if (const std::int32_t error = result[1].values<std::int32_t>()[0]; error == kNoError) {
    outcome.result = text_of(result[2]);
  } else {
    outcome.error.emplace(static_cast<ErrorCategory>(error), std::string(text_of(result[2])));
    failed_.push_back(entry.mapped());
  }
}

void TaskClient::await(const TaskOutcome& outcome) {
  while (!outcome.is_done) collect();
}

void TaskClient::await_all() {
  while (!pending_.empty()) collect();
}

void TaskClient::poll() {
  if (is_alone()) return await_all();
  for (std::uint64_t there = results_.size(); there > 0; --there) collect();
}

void TaskClient::throw_unseen() {
  std::erase_if(failed_, [](const auto& outcome) { return outcome->was_thrown; });
  if (failed_.empty()) return;
  failed_.front()->was_thrown = true;
  throw Error(*failed_.front()->error);
}

void TaskClient::close() {
  if (std::exchange(is_closed_, true)) return;
  for (const auto& [name, queue] : queues_) queue.clear();
  queue_for({}).close();
  results_.close();
  for (std::uint64_t there = results_.size(); there > 0; --there) collect();
  for (const auto& [id, outcome] : std::exchange(pending_, {})) {
    outcome->is_done = true;
    outcome->error.emplace(ErrorCategory::usage, "tasks were closed before this one had run");
  }
}

}  // namespace shardwell::runtime
