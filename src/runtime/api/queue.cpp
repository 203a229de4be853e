#include "shardwell/queue.h"

#include <fmt/format.h>

#include <utility>

#include "runtime/api/api_access.h"
#include "runtime/api/task_client.h"
#include "runtime/bootstrap/collective.h"
#include "wire/records.h"

namespace shardwell {

wire::QueueAnswer runtime::call_queue(RankRuntime& node, wire::QueueCall call,
                                      std::string_view if_stuck) {
  require(call.timeout.value_or(0) >= 0, "a queue's timeout must be at least 0");
  const std::string queue = call.queue;
  wire::QueueAnswer answer;
  {
    const RankRuntime::ApiCall client(node);
    const auto operation = client->ask<wire::QueueAnswer>(std::move(call));
    client.wait(*operation);
    answer = std::move(operation->reply());
  }
  using enum wire::QueueAnswer::Outcome;
  if (answer.outcome == done || answer.outcome == closed) return answer;
  if (answer.outcome == timed_out) {
    throw Error(ErrorCategory::timeout,
                fmt::format("{} has waited in vain for the queue \"{}\"", node.describe(), queue));
  }
  if (answer.outcome == stuck) {
    throw Error(
        node.context().settings.is_elastic ? ErrorCategory::timeout : ErrorCategory::usage,
        fmt::format(
            "{} waits for the queue \"{}\", but every other worker waits too, or has left{}",
            node.describe(), queue, if_stuck));
  }
  throw Error(answer.outcome == refused ? ErrorCategory::usage : ErrorCategory::storage,
              node.describe() + " " + answer.reason);
}

Queue Worker::queue(std::string_view name, std::vector<Field> fields, const QueueOptions& options) {
  store::check_name(name);
  runtime::call_queue(
      *node_, {std::string(name),
               wire::OpenQueue{wire::layout_of(fields), options.capacity, options.overwrite}});
  return runtime::ApiAccess::make<Queue>(node_, std::string(name), std::move(fields));
}

Queue::Queue(std::shared_ptr<runtime::RankRuntime> node, std::string name,
             std::vector<Field> fields)
    : node_(std::move(node)), name_(std::move(name)), fields_(std::move(fields)) {}

bool Queue::push(const Record& record, std::optional<double> timeout) const {
  wire::PushRecord push{wire::encode_record(record, fields_, name_)};
  return runtime::call_queue(*node_, {name_, std::move(push), timeout}).outcome ==
         wire::QueueAnswer::Outcome::done;
}

std::optional<Record> Queue::pop(std::optional<double> timeout) const {
  const auto records = runtime::call_queue(*node_, {name_, wire::PopRecord{}, timeout}).records;
  if (records.empty()) return std::nullopt;
  return wire::decode_record(records.front(), fields_);
}

std::vector<Record> Queue::sample(std::size_t runs, std::size_t length,
                                  std::optional<double> timeout) const {
  const wire::QueueAnswer answer =
      runtime::call_queue(*node_, {name_, wire::SampleRecords{runs, length}, timeout});
  std::vector<Record> records;
  records.reserve(answer.records.size());
  for (const std::string& bytes : answer.records)
    records.push_back(wire::decode_record(bytes, fields_));
  return records;
}

std::uint64_t Queue::size() const {
  return runtime::call_queue(*node_, {name_, wire::CountRecords{}}).count;
}

void Queue::close() const { runtime::call_queue(*node_, {name_, wire::CloseQueue{}}); }
void Queue::clear() const { runtime::call_queue(*node_, {name_, wire::ClearQueue{}}); }

}  // namespace shardwell
