#include "shardwell/step.h"

#include <algorithm>
#include <utility>

#include "runtime/api/api_access.h"
#include "runtime/api/host_buffer.h"
#include "runtime/engine/rank_runtime.h"

namespace shardwell {
namespace {

using runtime::ApiAccess;
using runtime::RankRuntime;

RankRuntime& open(const std::shared_ptr<RankRuntime>& node) {
  if (!node) throw Error(ErrorCategory::usage, "this step has been committed. Open another");
  return *node;
}

template <class T>
void copy_in(RankRuntime& node, const Tensor& tensor, wire::PushKind kind, Buffer<const T> values) {
  const RankRuntime::ApiCall call(node, runtime::Activity::push);
  call.wait(*call->push(ApiAccess::variable(tensor, node), kind, client::TypedBuffer(values)));
}

template <class T>
Handle start_push(const std::shared_ptr<RankRuntime>& node, const Tensor& tensor,
                  Buffer<const T> gradient) {
  const RankRuntime::ApiCall call(open(node), runtime::Activity::push);
  return ApiAccess::make<Handle>(
      node, call->push(ApiAccess::variable(tensor, *node), wire::PushKind::gradient,
                       client::TypedBuffer(gradient)));
}

void lend_out(RankRuntime& node, const Tensor& tensor, client::TypedBuffer gradient) {
  const RankRuntime::ApiCall call(node, runtime::Activity::push);
  call.wait(*call->push_in_place(ApiAccess::variable(tensor, node), gradient));
}

void copy_in(RankRuntime& node, const Table& table, wire::PushKind kind, Ids ids,
             Buffer<const float> rows) {
  runtime::HostIds here(node, ids);
  const RankRuntime::ApiCall call(node, runtime::Activity::push);
  call.wait(*call->push(ApiAccess::variable(table, node), kind, here.span(), rows));
}

}  // namespace

Step::Step(std::shared_ptr<RankRuntime> node) : node_(std::move(node)) {}

Step& Step::operator=(Step&& other) noexcept {
  if (this != &other) {
    drop();
    node_ = std::move(other.node_);
  }
  return *this;
}

Step::~Step() { drop(); }

void Step::drop() noexcept {
  if (!node_) return;
  try {
    RankRuntime::ApiCall(*node_)->drop_step();
  } catch (const Error& /*job_ended*/) {  // NOLINT(bugprone-empty-catch): the next call throws it.
  }
}

void Step::push(const Tensor& tensor, Buffer<const float> gradient) {
  copy_in(open(node_), tensor, wire::PushKind::gradient, gradient);
}

void Step::push(const Tensor& tensor, Buffer<const Float16> gradient) {
  copy_in(open(node_), tensor, wire::PushKind::gradient, gradient);
}

void Step::push(const Tensor& tensor, Buffer<const BFloat16> gradient) {
  copy_in(open(node_), tensor, wire::PushKind::gradient, gradient);
}

Handle Step::push_async(const Tensor& tensor, Buffer<const float> gradient) {
  return start_push(node_, tensor, gradient);
}

Handle Step::push_async(const Tensor& tensor, Buffer<const Float16> gradient) {
  return start_push(node_, tensor, gradient);
}

Handle Step::push_async(const Tensor& tensor, Buffer<const BFloat16> gradient) {
  return start_push(node_, tensor, gradient);
}

void Step::push_in_place(const Tensor& tensor, Buffer<const float> gradient) {
  lend_out(open(node_), tensor, client::TypedBuffer(gradient));
}

void Step::push_in_place(const Tensor& tensor, Buffer<const Float16> gradient) {
  lend_out(open(node_), tensor, client::TypedBuffer(gradient));
}

void Step::push_in_place(const Tensor& tensor, Buffer<const BFloat16> gradient) {
  lend_out(open(node_), tensor, client::TypedBuffer(gradient));
}

std::span<float> Step::gradient(const Tensor& tensor) {
  const RankRuntime::ApiCall call(open(node_));
  const auto [buffer, sends] =
      call->lend_gradient(ApiAccess::variable(tensor, *node_), std::nullopt);
  if (sends) call.wait(*sends);
  return buffer.span();
}

std::span<const float> Step::pushed(const Tensor& tensor) const {
  const RankRuntime::ApiCall call(open(node_));
  const auto [values, copies] = call->pushed(ApiAccess::variable(tensor, *node_));
  if (copies) call.wait(*copies);
  return values;
}

void Step::mark_ready(const Tensor& tensor) {
  const RankRuntime::ApiCall call(open(node_), runtime::Activity::push);
  call->mark_ready(ApiAccess::variable(tensor, *node_));
}

Buffer<float> Step::cuda_gradient(const Tensor& tensor, CudaStream stream) {
  const RankRuntime::ApiCall call(open(node_));
  return call->lend_gradient(ApiAccess::variable(tensor, *node_), stream).first;
}

void Step::assign(const Tensor& tensor, Buffer<const float> values) {
  copy_in(open(node_), tensor, wire::PushKind::assign, values);
}

void Step::add(const Tensor& tensor, Buffer<const float> values) {
  copy_in(open(node_), tensor, wire::PushKind::add, values);
}

void Step::push(const Table& table, Ids ids, Buffer<const float> gradients) {
  copy_in(open(node_), table, wire::PushKind::gradient, ids, gradients);
}

Handle Step::push_async(const Table& table, Ids ids, Buffer<const float> gradients) {
  runtime::HostIds here(open(node_), ids);
  const RankRuntime::ApiCall call(*node_, runtime::Activity::push);
  return ApiAccess::make<Handle>(
      node_, call->push(ApiAccess::variable(table, *node_), wire::PushKind::gradient, here.span(),
                        gradients));
}

void Step::push_bags(const Table& table, const Bags& bags, Buffer<const float> gradients) {
  runtime::HostBagBuffers here(open(node_), bags);
  const RankRuntime::ApiCall call(*node_, runtime::Activity::push);
  call.wait(*call->push(ApiAccess::variable(table, *node_), here.bags(), gradients));
}

void Step::add(const Table& table, Ids ids, Buffer<const float> rows) {
  copy_in(open(node_), table, wire::PushKind::add, ids, rows);
}

void Step::assign(const Table& table, Ids ids, Buffer<const float> rows) {
  copy_in(open(node_), table, wire::PushKind::assign, ids, rows);
}

void Step::erase(const Table& table, Ids ids) {
  const std::vector<float> unused(ids.size() * table.width());
  copy_in(open(node_), table, wire::PushKind::erase, ids, unused);
}

void Step::set_learning_rate(const Table& table, double lr) {
  const RankRuntime::ApiCall call(open(node_));
  call->set_learning_rate(&ApiAccess::variable(table, *node_), lr);
}

void Step::set_learning_rate(const Tensor& tensor, double lr) {
  const RankRuntime::ApiCall call(open(node_));
  call->set_learning_rate(&ApiAccess::variable(tensor, *node_), lr);
}

void Step::set_learning_rate(double lr) {
  const RankRuntime::ApiCall call(open(node_));
  call->set_learning_rate(nullptr, lr);
}

void Step::clip_norm(double norm) { RankRuntime::ApiCall(open(node_))->clip_norm(norm); }

void Step::remember(Buffer<const std::byte> bytes) {
  runtime::HostBuffer here(open(node_), bytes);
  RankRuntime::ApiCall(*node_)->remember(here.span());
}

void Step::complete(const WorkQueue& queue, Work work) {
  RankRuntime::ApiCall(open(node_))->complete({queue.name(), work});
}

std::vector<std::span<const float>> Step::mean_gradients(std::span<const Tensor> tensors) {
  const RankRuntime::ApiCall call(open(node_));
  std::vector<client::DeclaredVariable*> variables;
  for (const Tensor& tensor : tensors) variables.push_back(&ApiAccess::variable(tensor, *node_));
  const auto read = call->mean_gradients(variables);
  call.wait(*read);
  std::vector<std::span<const float>> means(variables.size());
  std::ranges::transform(variables, means.begin(),
                         [&](const auto* variable) { return read->mean_of(variable->id); });
  return means;
}

std::vector<double> Step::gradient_norms(std::span<const Tensor> tensors,
                                         std::span<const Table> tables) {
  const RankRuntime::ApiCall call(open(node_));
  const auto read = call->mean_gradients({}, true);
  call.wait(*read);
  std::vector<double> norms;
  norms.reserve(tensors.size() + tables.size());
  for (const Tensor& tensor : tensors)
    norms.push_back(read->norm_of(ApiAccess::variable(tensor, *node_).id));
  for (const Table& table : tables)
    norms.push_back(read->norm_of(ApiAccess::variable(table, *node_).id));
  return norms;
}

void Step::scale_gradients(double factor) {
  RankRuntime::ApiCall(open(node_))->scale_gradients(factor);
}

StepResult Step::commit() {
  const std::shared_ptr<RankRuntime> node = std::move(node_);
  const RankRuntime::ApiCall call(open(node));
  const auto commit = call->commit();
  call.wait(*commit);
  return commit->result();
}

StepHandle Step::commit_async() {
  const std::shared_ptr<RankRuntime> node = std::move(node_);
  const RankRuntime::ApiCall call(open(node));
  call.wait_for_commit();  // Bounds the buffers that a worker holds.
  return ApiAccess::make<StepHandle>(node, call->commit());
}

StepHandle::StepHandle(std::shared_ptr<RankRuntime> node,
                       std::shared_ptr<client::CommitOperation> commit)
    : node_(std::move(node)), commit_(std::move(commit)) {}

// `other` then destroys the old commit before the node whose memory it may hold.
StepHandle& StepHandle::operator=(StepHandle other) noexcept {
  node_.swap(other.node_);
  commit_.swap(other.commit_);
  return *this;
}

StepResult StepHandle::wait() {
  RankRuntime::ApiCall(*node_).wait(*commit_);
  return commit_->result();
}

bool StepHandle::done() { return RankRuntime::ApiCall(*node_).test(*commit_); }

}  // namespace shardwell
