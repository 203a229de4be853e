#include "shardwell/worker.h"

#include <fmt/format.h>

#include <string>
#include <utility>

#include "runtime/api/api_access.h"
#include "runtime/api/host_buffer.h"
#include "runtime/engine/rank_runtime.h"

namespace shardwell {
namespace {

using runtime::ApiAccess;
using runtime::RankRuntime;

void meet(RankRuntime& node, const wire::Collective& collective, Buffer<std::byte> data) {
  runtime::HostBuffer here(node, data);
  {
    const RankRuntime::ApiCall call(node);
    call.wait(*call->collective(collective, here.span(), here.span()));
  }
  here.write_back();
}

template <class T>
void reduce(RankRuntime& node, Buffer<T> values, wire::ElementType element, Reduction reduction) {
  meet(node, {wire::CollectiveKind::all_reduce, element, reduction},
       values.template as<std::byte>());
}

template <class T>
void scatter(const Worker& worker, RankRuntime& node, Buffer<const T> values, Buffer<T> block,
             wire::ElementType element, Reduction reduction) {
  // On standing servers the number of workers changes, so only this one's block must be there.
  const auto blocks =
      static_cast<std::size_t>(worker.is_elastic() ? worker.index() + 1 : worker.count());
  const std::size_t needed = blocks * block.size();
  if (values.size() < needed || (values.size() > needed && !worker.is_elastic())) {
    throw Error(ErrorCategory::usage,
                fmt::format("reduce_scatter got {} values, but needs {} blocks of {}",
                            values.size(), blocks, block.size()));
  }
  runtime::HostBuffer input(node, values.template as<const std::byte>());
  runtime::HostBuffer output(node, block.template as<std::byte>());
  {
    const RankRuntime::ApiCall call(node);
    call.wait(*call->collective({wire::CollectiveKind::reduce_scatter, element, reduction},
                                input.span(), output.span()));
  }
  output.write_back();
}

template <class Variable>
std::optional<Variable> find_variable(const std::shared_ptr<RankRuntime>& node,
                                      std::string_view name) {
  const RankRuntime::ApiCall call(*node);
  const auto search = call->find(std::string(name));
  call.wait(*search);
  client::DeclaredVariable* const variable = search->variable(std::is_same_v<Variable, Table>);
  return variable != nullptr ? std::optional(ApiAccess::make<Variable>(node, variable))
                             : std::nullopt;
}

}  // namespace

Worker::Worker(std::shared_ptr<RankRuntime> node) : node_(std::move(node)) {}

int Worker::index() const noexcept {
  return static_cast<int>(
      node_->context()
          .roster.place(node_->context().roster.worker_at(node_->context().self))
          .value_or(0));
}
int Worker::count() const noexcept { return node_->worker_count(); }
int Worker::ps_count() const noexcept {
  return static_cast<int>(node_->context().roster.ps().size());
}
bool Worker::is_colocated() const noexcept { return node_->role() == Role::colocated; }
Mode Worker::mode() const noexcept { return node_->context().settings.mode; }
std::string_view Worker::transport() const noexcept { return node_->transport(); }
std::optional<int> Worker::gpu() const noexcept {
  const device::Gpu* const gpu = node_->context().gpu;
  return gpu != nullptr ? std::optional(gpu->ordinal()) : std::nullopt;
}

Tensor Worker::tensor(std::string_view name, const Shape& shape, const TensorOptions& options) {
  const auto* supplied = std::get_if<Values>(&options.init);
  runtime::HostBuffer values(*node_,
                             supplied != nullptr ? supplied->values : Buffer<const float>());
  TensorOptions on_host = options;
  if (supplied != nullptr) on_host.init = Values{values.span()};
  store::VariableSpec spec = store::tensor_spec(name, shape, on_host);
  const RankRuntime::ApiCall call(*node_);
  const auto declaration = call->declare(std::move(spec), values.span());
  call.wait(*declaration);
  return ApiAccess::make<Tensor>(node_, &declaration->variable());
}

Table Worker::table(std::string_view name, std::size_t width, const TableOptions& options) {
  store::VariableSpec spec = store::table_spec(name, width, options);
  const RankRuntime::ApiCall call(*node_);
  const auto declaration = call->declare(std::move(spec), {}, options.initial_rows);
  call.wait(*declaration);
  return ApiAccess::make<Table>(node_, &declaration->variable());
}

std::optional<Tensor> Worker::find_tensor(std::string_view name) {
  return find_variable<Tensor>(node_, name);
}

std::optional<Table> Worker::find_table(std::string_view name) {
  return find_variable<Table>(node_, name);
}

Step Worker::step(std::size_t samples) {
  const RankRuntime::ApiCall call(*node_);
  call->open_step(samples);
  return ApiAccess::make<Step>(node_);
}

void Worker::sit_out() {
  const RankRuntime::ApiCall call(*node_);
  call.wait(*call->sit_out());
}

std::uint64_t Worker::generation() const { return RankRuntime::ApiCall(*node_)->generation(); }

const Resumed& Worker::resumed() const noexcept { return node_->resumed(); }

Resumed Worker::recall() {
  const RankRuntime::ApiCall call(*node_);
  const auto recall = call->ask<wire::ResumePoint>(wire::GetResumePoint{.is_recall = true});
  call.wait(*recall);
  return recall->reply().resumed();
}

bool Worker::is_elastic() const noexcept { return node_->context().settings.is_elastic; }
bool Worker::has_checkpoints() const noexcept {
  return node_->context().settings.checkpoints.has_value();
}

bool Worker::should_stop() const { return RankRuntime::ApiCall(*node_)->should_stop(); }

void Worker::interrupt() { RankRuntime::ApiCall(*node_).interrupt(); }

void Worker::checkpoint(Buffer<const std::byte> bytes, Saving saving) {
  runtime::HostBuffer here(*node_, bytes);
  const RankRuntime::ApiCall call(*node_);
  const auto save = call->checkpoint(here.span(), saving);
  call.wait(*save);
  if (!save->reply().fault.empty()) throw Error(ErrorCategory::storage, save->reply().fault);
}

Counter Worker::counter(std::string_view name) {
  store::check_name(name);
  return ApiAccess::make<Counter>(node_, std::string(name));
}

WorkQueue Worker::work_queue(std::string_view name) {
  store::check_name(name);
  return ApiAccess::make<WorkQueue>(node_, std::string(name));
}

void Worker::barrier() { meet(*node_, {wire::CollectiveKind::barrier}, {}); }

void Worker::all_reduce(Buffer<float> values, Reduction reduction) {
  reduce(*node_, values, wire::ElementType::float32, reduction);
}
void Worker::all_reduce(Buffer<double> values, Reduction reduction) {
  reduce(*node_, values, wire::ElementType::float64, reduction);
}
void Worker::all_reduce(Buffer<std::int64_t> values, Reduction reduction) {
  reduce(*node_, values, wire::ElementType::int64, reduction);
}

void Worker::reduce_scatter(Buffer<const float> values, Buffer<float> block, Reduction reduction) {
  scatter(*this, *node_, values, block, wire::ElementType::float32, reduction);
}
void Worker::reduce_scatter(Buffer<const double> values, Buffer<double> block,
                            Reduction reduction) {
  scatter(*this, *node_, values, block, wire::ElementType::float64, reduction);
}
void Worker::reduce_scatter(Buffer<const std::int64_t> values, Buffer<std::int64_t> block,
                            Reduction reduction) {
  scatter(*this, *node_, values, block, wire::ElementType::int64, reduction);
}

void Worker::broadcast(Buffer<std::byte> bytes, int root) {
  meet(*node_,
       {.kind = wire::CollectiveKind::broadcast, .root = static_cast<wire::WorkerIndex>(root)},
       bytes);
}

std::vector<std::vector<std::byte>> Worker::all_gather(Buffer<const std::byte> bytes) {
  runtime::HostBuffer here(*node_, bytes);
  const RankRuntime::ApiCall call(*node_);
  const auto gather = call->collective({wire::CollectiveKind::all_gather}, here.span(), {});
  call.wait(*gather);
  return std::move(gather->parts());
}

Timing Worker::timing() const { return RankRuntime::ApiCall(*node_).timing(); }

std::vector<ShardStats> Worker::shards() {
  const RankRuntime::ApiCall call(*node_);
  const auto report = call->report();
  call.wait(*report);
  return report->shards();
}

WorkQueue::WorkQueue(std::shared_ptr<RankRuntime> node, std::string name)
    : node_(std::move(node)), name_(std::move(name)) {}

std::optional<Work> WorkQueue::take(std::uint64_t end, std::uint64_t most) const {
  const RankRuntime::ApiCall call(*node_);
  const auto take = call->take({name_, end, most});
  call.wait(*take);
  const Work work = take->reply().work;
  return work.size() > 0 ? std::optional(work) : std::nullopt;
}

Counter::Counter(std::shared_ptr<RankRuntime> node, std::string name)
    : node_(std::move(node)), name_(std::move(name)) {}

std::int64_t Counter::fetch_add(std::int64_t amount) const {
  const RankRuntime::ApiCall call(*node_);
  const auto count = call->ask<wire::CounterValue>(wire::AddToCounter{name_, amount});
  call.wait(*count);
  return count->reply().before;
}

}  // namespace shardwell
