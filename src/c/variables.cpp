// The C API of tensors, tables and steps.

#include <algorithm>
#include <optional>

#include "c/boundary.h"
#include "c/options.h"

using namespace shardwell;
using namespace shardwell::c;

struct sw_tensor : Tensor {};
struct sw_table : Table {};
struct sw_handle : Handle {};

struct sw_step {
  Worker& worker;
  Step step;
  std::optional<StepHandle> commit{};
  StepResult result{};
  sw_step_result lent{};
};

namespace {

Ids ids_in(const sw_buffer& ids) { return elements_in<const std::int64_t>(ids); }

Bags bags_in(const sw_buffer& ids, const sw_buffer& lengths, const sw_buffer* weights) {
  return {ids_in(ids), elements_in<const std::int64_t>(lengths),
          weights != nullptr ? elements_in<const float>(*weights) : Buffer<const float>()};
}

/// Calls `start` for the caller's handle or, without one, `block`.
template <class Block, class Start>
sw_status transfer(sw_handle** handle, Block block, Start start) {
  return handle == nullptr ? attempt(block) : give(handle, [&] { return new sw_handle{start()}; });
}

/// Calls `use` with a gradient in its own type.
template <class Use>
auto with_typed(const sw_buffer& gradient, Use use) {
  if (gradient.type == SW_FLOAT16) return use(elements_in<const Float16>(gradient));
  if (gradient.type == SW_BFLOAT16) return use(elements_in<const BFloat16>(gradient));
  return use(elements_in<const float>(gradient));
}

template <class Variable, class Own>
std::vector<Variable> variables_in(const Own* const* first, std::size_t count) {
  std::vector<Variable> all;
  for (const Own* each : list(first, count)) all.push_back(at(each));
  return all;
}

}  // namespace

sw_status sw_handle_wait(sw_handle* handle) {
  return attempt([&] { at(handle).wait(); });
}

sw_status sw_handle_done(sw_handle* handle, bool* done) {
  return give(done, [&] { return at(handle).done(); });
}

void sw_handle_free(sw_handle* handle) { delete handle; }

sw_status sw_worker_tensor(sw_worker* worker, const char* name, size_t rank, const int64_t* shape,
                           sw_options options, const sw_buffer* values, sw_tensor** tensor) {
  return give(tensor, [&] {
    TensorOptions chosen = tensor_options(options);
    if (values != nullptr) chosen.init = Values{elements_in<const float>(*values)};
    return new sw_tensor{worker_at(worker).tensor(text(name), shape_from(rank, shape), chosen)};
  });
}

size_t sw_tensor_size(const sw_tensor* tensor) { return tensor != nullptr ? tensor->size() : 0; }

sw_status sw_tensor_pull(const sw_tensor* tensor, sw_buffer values, sw_handle** handle) {
  return transfer(
      handle, [&] { at(tensor).pull(elements_in<float>(values)); },
      [&] { return at(tensor).pull_async(elements_in<float>(values)); });
}

sw_status sw_tensor_pull_exact(const sw_tensor* tensor, sw_buffer values) {
  return attempt([&] { at(tensor).pull_exact(elements_in<float>(values)); });
}

sw_status sw_tensor_view(const sw_tensor* tensor, const float** values) {
  return give(values, [&] { return at(tensor).view().data(); });
}

sw_status sw_tensor_cuda_view(const sw_tensor* tensor, void* stream, const float** values) {
  return give(values, [&] { return at(tensor).cuda_view(static_cast<CudaStream>(stream)).data(); });
}

sw_status sw_tensor_bind(const sw_tensor* tensor, sw_buffer values, bool* is_bound) {
  return give(is_bound, [&] {
    return values.type == SW_BFLOAT16 ? at(tensor).bind(elements_in<BFloat16>(values))
                                      : at(tensor).bind(elements_in<float>(values));
  });
}

sw_status sw_tensor_optimizer_state(const sw_tensor* tensor, sw_arrays** state) {
  return give(state, [&] {
    const auto [updates, slots] = at(tensor).optimizer_state();
    std::vector<Array> arrays{static_cast<std::int64_t>(updates)};
    for (const std::vector<float>& slot : slots) arrays.emplace_back(slot, tensor->shape());
    return new sw_arrays{std::move(arrays)};
  });
}

sw_status sw_tensor_set_optimizer_state(const sw_tensor* tensor, uint64_t updates, size_t count,
                                        const sw_buffer* slots) {
  return attempt([&] {
    OptimizerState state{updates, {}};
    for (const sw_buffer& slot : list(slots, count)) {
      check_type(slot, Type::float32);
      const auto* const first = reinterpret_cast<const float*>(on_host(slot).data());
      state.slots.emplace_back(first, first + slot.size);
    }
    at(tensor).set_optimizer_state(state);
  });
}

void sw_tensor_free(sw_tensor* tensor) { delete tensor; }

sw_status sw_worker_find_tensor(sw_worker* worker, const char* name, sw_tensor** tensor) {
  return give(tensor, [&] {
    const std::optional<Tensor> found = worker_at(worker).find_tensor(text(name));
    return found ? new sw_tensor{*found} : nullptr;
  });
}

sw_status sw_tensor_shape(const sw_tensor* tensor, sw_arrays** shape) {
  return give(shape, [&] {
    const std::span<const std::int64_t> extents = at(tensor).shape().extents();
    return new sw_arrays{{Array(Type::int64, Shape(extents.size()), std::as_bytes(extents))}};
  });
}

sw_status sw_worker_find_table(sw_worker* worker, const char* name, sw_table** table) {
  return give(table, [&] {
    const std::optional<Table> found = worker_at(worker).find_table(text(name));
    return found ? new sw_table{*found} : nullptr;
  });
}

size_t sw_table_width(const sw_table* table) { return table != nullptr ? table->width() : 0; }

sw_status sw_worker_table(sw_worker* worker, const char* name, size_t width, sw_options options,
                          sw_table** table) {
  return give(table, [&] {
    return new sw_table{worker_at(worker).table(text(name), width, table_options(options))};
  });
}

sw_status sw_table_pull(const sw_table* table, sw_buffer ids, sw_buffer rows, sw_handle** handle) {
  return transfer(
      handle, [&] { at(table).pull(ids_in(ids), elements_in<float>(rows)); },
      [&] { return at(table).pull_async(ids_in(ids), elements_in<float>(rows)); });
}

sw_status sw_table_lookup(const sw_table* table, sw_buffer ids, sw_buffer rows,
                          sw_handle** handle) {
  return transfer(
      handle, [&] { at(table).lookup(ids_in(ids), elements_in<float>(rows)); },
      [&] { return at(table).lookup_async(ids_in(ids), elements_in<float>(rows)); });
}

sw_status sw_table_pull_bags(const sw_table* table, sw_buffer ids, sw_buffer lengths,
                             const sw_buffer* weights, sw_buffer sums, sw_handle** handle) {
  const auto bags = [&] { return bags_in(ids, lengths, weights); };
  return transfer(
      handle, [&] { at(table).pull_bags(bags(), elements_in<float>(sums)); },
      [&] { return at(table).pull_bags_async(bags(), elements_in<float>(sums)); });
}

sw_status sw_table_size(const sw_table* table, uint64_t* size) {
  return give(size, [&] { return at(table).size(); });
}

sw_status sw_table_scan(const sw_table* table, sw_visitor visit, void* context) {
  return attempt([&] { at(table).scan(visitor_from(visit, context)); });
}

void sw_table_free(sw_table* table) { delete table; }

sw_status sw_worker_step(sw_worker* worker, size_t samples, sw_step** step) {
  return give(step, [&] {
    return new sw_step{worker_at(worker), worker_at(worker).step(samples)};
  });
}

sw_status sw_step_push(sw_step* step, const sw_tensor* tensor, sw_buffer gradient,
                       sw_handle** handle) {
  const auto push = [&](auto typed) { at(step).step.push(at(tensor), typed); };
  const auto start = [&](auto typed) { return at(step).step.push_async(at(tensor), typed); };
  return transfer(
      handle, [&] { with_typed(gradient, push); }, [&] { return with_typed(gradient, start); });
}

sw_status sw_step_push_in_place(sw_step* step, const sw_tensor* tensor, sw_buffer gradient) {
  return attempt([&] {
    with_typed(gradient, [&](auto typed) { at(step).step.push_in_place(at(tensor), typed); });
  });
}

sw_status sw_step_gradient(sw_step* step, const sw_tensor* tensor, float** gradient) {
  return give(gradient, [&] { return at(step).step.gradient(at(tensor)).data(); });
}

sw_status sw_step_pushed(sw_step* step, const sw_tensor* tensor, const float** values) {
  return give(values, [&] { return at(step).step.pushed(at(tensor)).data(); });
}

sw_status sw_step_mark_ready(sw_step* step, const sw_tensor* tensor) {
  return attempt([&] { at(step).step.mark_ready(at(tensor)); });
}

sw_status sw_step_mean_gradients(sw_step* step, size_t count, const sw_tensor* const* tensors,
                                 const float** means) {
  return attempt([&] {
    const std::span<const float*> places = list(means, count);
    std::ranges::transform(at(step).step.mean_gradients(variables_in<Tensor>(tensors, count)),
                           places.begin(), [](std::span<const float> mean) { return mean.data(); });
  });
}

sw_status sw_step_gradient_norms(sw_step* step, size_t tensor_count,
                                 const sw_tensor* const* tensors, size_t table_count,
                                 const sw_table* const* tables, double* norms) {
  return attempt([&] {
    const std::span<double> places = list(norms, tensor_count + table_count);
    std::ranges::copy(at(step).step.gradient_norms(variables_in<Tensor>(tensors, tensor_count),
                                                   variables_in<Table>(tables, table_count)),
                      places.begin());
  });
}

sw_status sw_step_scale_gradients(sw_step* step, double factor) {
  return attempt([&] { at(step).step.scale_gradients(factor); });
}

sw_status sw_step_cuda_gradient(sw_step* step, const sw_tensor* tensor, void* stream,
                                float** gradient) {
  return give(gradient, [&] {
    return at(step).step.cuda_gradient(at(tensor), static_cast<CudaStream>(stream)).data();
  });
}

sw_status sw_step_assign(sw_step* step, const sw_tensor* tensor, sw_buffer values) {
  return attempt([&] { at(step).step.assign(at(tensor), elements_in<const float>(values)); });
}

sw_status sw_step_add(sw_step* step, const sw_tensor* tensor, sw_buffer values) {
  return attempt([&] { at(step).step.add(at(tensor), elements_in<const float>(values)); });
}

sw_status sw_step_push_rows(sw_step* step, const sw_table* table, sw_buffer ids,
                            sw_buffer gradients, sw_handle** handle) {
  const auto rows = [&] { return elements_in<const float>(gradients); };
  return transfer(
      handle, [&] { at(step).step.push(at(table), ids_in(ids), rows()); },
      [&] { return at(step).step.push_async(at(table), ids_in(ids), rows()); });
}

sw_status sw_step_push_bags(sw_step* step, const sw_table* table, sw_buffer ids, sw_buffer lengths,
                            const sw_buffer* weights, sw_buffer gradients) {
  return attempt([&] {
    at(step).step.push_bags(at(table), bags_in(ids, lengths, weights),
                            elements_in<const float>(gradients));
  });
}

sw_status sw_step_erase_rows(sw_step* step, const sw_table* table, sw_buffer ids) {
  return attempt([&] { at(step).step.erase(at(table), ids_in(ids)); });
}

sw_status sw_step_assign_rows(sw_step* step, const sw_table* table, sw_buffer ids, sw_buffer rows) {
  return attempt(
      [&] { at(step).step.assign(at(table), ids_in(ids), elements_in<const float>(rows)); });
}

sw_status sw_step_add_rows(sw_step* step, const sw_table* table, sw_buffer ids, sw_buffer rows) {
  return attempt(
      [&] { at(step).step.add(at(table), ids_in(ids), elements_in<const float>(rows)); });
}

sw_status sw_step_set_learning_rate(sw_step* step, const sw_tensor* tensor, const sw_table* table,
                                    double lr) {
  return attempt([&] {
    if (tensor != nullptr) at(step).step.set_learning_rate(*tensor, lr);
    if (table != nullptr) at(step).step.set_learning_rate(*table, lr);
    if (tensor == nullptr && table == nullptr) at(step).step.set_learning_rate(lr);
  });
}

sw_status sw_step_clip_norm(sw_step* step, double norm) {
  return attempt([&] { at(step).step.clip_norm(norm); });
}

sw_status sw_step_remember(sw_step* step, sw_buffer bytes) {
  return attempt([&] { at(step).step.remember(bytes_in(bytes)); });
}

sw_status sw_step_complete(sw_step* step, const char* work_queue, sw_work work) {
  return attempt([&] {
    at(step).step.complete(at(step).worker.work_queue(text(work_queue)), {work.begin, work.end});
  });
}

sw_status sw_step_commit(sw_step* step, const sw_step_result** result) {
  return attempt([&] {
    StepResult& own = at(step).result;
    if (own.number == 0) own = step->commit ? step->commit->wait() : step->step.commit();
    step->lent = {own.number,  own.samples,  own.gradient_norm,    own.reason.c_str(),
                  own.workers, own.accepted, own.wants_checkpoint, own.should_stop};
    if (result != nullptr) *result = &step->lent;
  });
}

sw_status sw_step_commit_async(sw_step* step) {
  return attempt([&] { at(step).commit = at(step).step.commit_async(); });
}

sw_status sw_step_done(sw_step* step, bool* done) {
  return give(done,
              [&] { return at(step).result.number > 0 || (step->commit && step->commit->done()); });
}

void sw_step_free(sw_step* step) { delete step; }
