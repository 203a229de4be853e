#include "shardwell/tensor.h"

#include <utility>

#include "runtime/api/api_access.h"
#include "runtime/engine/rank_runtime.h"

namespace shardwell {

using runtime::RankRuntime;

namespace {

/// Where a tensor's values will be lent, and the pull that brings them unless they are there.
struct View {
  std::span<const float> values;
  std::shared_ptr<client::Operation> pull{};
};

View start_view(const RankRuntime::ApiCall& call, client::DeclaredVariable& variable) {
  if (const auto in_place = call->values_in_place(variable)) return {*in_place};
  if (variable.copy.size() == 0) variable.copy = store::PageBuffer(variable.size * sizeof(float));
  return {variable.copy.as<float>(), call->pull(variable, variable.copy.as<float>())};
}

}  // namespace

Tensor::Tensor(std::shared_ptr<RankRuntime> node, client::DeclaredVariable* variable)
    : node_(std::move(node)), variable_(variable) {}

const std::string& Tensor::name() const noexcept { return variable_->name; }
const Shape& Tensor::shape() const noexcept { return variable_->shape; }
std::size_t Tensor::size() const noexcept { return variable_->size; }

void Tensor::pull(Buffer<float> values) const {
  const RankRuntime::ApiCall call(*node_, runtime::Activity::pull);
  call.wait(*call->pull(*variable_, values));
}

void Tensor::pull_exact(Buffer<float> values) const {
  const RankRuntime::ApiCall call(*node_, runtime::Activity::pull);
  call.wait(*call->pull(*variable_, values, true));
}

std::span<const float> Tensor::view() const {
  const RankRuntime::ApiCall call(*node_, runtime::Activity::pull);
  call.wait_for_commit();
  const auto [values, pull] = start_view(call, *variable_);
  if (pull) call.wait(*pull);
  return values;
}

std::vector<std::span<const float>> Worker::view(std::span<const Tensor> tensors) {
  const RankRuntime::ApiCall call(*node_, runtime::Activity::pull);
  call.wait_for_commit();
  std::vector<std::span<const float>> all(tensors.size());
  std::vector<std::shared_ptr<client::Operation>> pulls;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    auto [values, pull] = start_view(call, runtime::ApiAccess::variable(tensors[i], *node_));
    all[i] = values;
    if (pull) pulls.push_back(std::move(pull));
  }
  for (const auto& pull : pulls) call.wait(*pull);
  return all;
}

Buffer<const float> Tensor::cuda_view(CudaStream stream) const {
  const RankRuntime::ApiCall call(*node_, runtime::Activity::pull);
  call.wait_while(&client::Client::is_queuing_commit);
  const auto [values, refresh] = call->cuda_view(*variable_, stream);
  if (refresh) call.wait(*refresh);
  return values;
}

namespace {

template <class T>
bool bind_to(RankRuntime& node, client::DeclaredVariable& variable, Buffer<T> values) {
  const RankRuntime::ApiCall call(node, runtime::Activity::pull);
  call.wait(*call->flush());
  const auto binding = call->bind(variable, values);
  if (binding) call.wait(*binding);
  return binding != nullptr;
}

}  // namespace

bool Tensor::bind(Buffer<float> values) const { return bind_to(*node_, *variable_, values); }

bool Tensor::bind(Buffer<BFloat16> values) const { return bind_to(*node_, *variable_, values); }

Handle Tensor::pull_async(Buffer<float> values) const {
  const RankRuntime::ApiCall call(*node_, runtime::Activity::pull);
  return runtime::ApiAccess::make<Handle>(node_, call->pull(*variable_, values));
}

OptimizerState Tensor::optimizer_state() const {
  const RankRuntime::ApiCall call(*node_, runtime::Activity::pull);
  const auto read = call->swap_state(*variable_, nullptr);
  call.wait(*read);
  return read->take_state();
}

void Tensor::set_optimizer_state(const OptimizerState& state) const {
  const RankRuntime::ApiCall call(*node_, runtime::Activity::push);
  const auto write = call->swap_state(*variable_, &state);
  call.wait(*write);
  static_cast<void>(write->take_state());
}

}  // namespace shardwell
