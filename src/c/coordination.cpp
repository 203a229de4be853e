// The C API of collectives, counters, queues and tasks.

#include <algorithm>
#include <iterator>
#include <optional>

#include "c/boundary.h"
#include "c/options.h"

using namespace shardwell;
using namespace shardwell::c;

struct sw_queue : Queue {};
struct sw_future : Future {};
struct sw_tasks : Tasks {
  using Tasks::Tasks;
};

namespace {

std::optional<double> patience(double timeout) {
  return timeout < 0 ? std::nullopt : std::optional(timeout);
}

Reduction reduction_from(sw_reduction reduction) {
  if (reduction > SW_REDUCE_MAX || reduction < SW_REDUCE_SUM)
    throw Error(ErrorCategory::usage, "that is no sw_reduction");
  return static_cast<Reduction>(reduction);
}

/// Calls `use` with a zero of the type. Any that cannot be reduced is then refused as no float.
template <class Use>
void with_reducible(sw_type type, Use use) {
  if (type == SW_INT64) return use(std::int64_t{});
  type == SW_FLOAT64 ? use(0.0) : use(0.0F);
}

Array copy_of(const sw_array& array) {
  const Shape shape = shape_from(array.rank, array.shape);
  std::size_t size = 1;
  for (const std::int64_t extent : shape.extents()) size *= static_cast<std::size_t>(extent);
  return {type_from(array.type), shape, on_host(sw_host(array.data, size, array.type))};
}

std::string_view characters_in(const sw_buffer& buffer) {
  const std::span<const std::byte> bytes = on_host(buffer);
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

sw_buffer buffer_of(std::string_view bytes) {
  return sw_host(bytes.data(), bytes.size(), SW_UINT8);
}

}  // namespace

sw_status sw_worker_barrier(sw_worker* worker) {
  return attempt([&] { worker_at(worker).barrier(); });
}

sw_status sw_worker_all_reduce(sw_worker* worker, sw_buffer values, sw_reduction reduction) {
  return attempt([&] {
    with_reducible(values.type, [&]<class T>(T /*zero*/) {
      worker_at(worker).all_reduce(elements_in<T>(values), reduction_from(reduction));
    });
  });
}

sw_status sw_worker_reduce_scatter(sw_worker* worker, sw_buffer values, sw_buffer block,
                                   sw_reduction reduction) {
  return attempt([&] {
    with_reducible(values.type, [&]<class T>(T /*zero*/) {
      worker_at(worker).reduce_scatter(elements_in<const T>(values), elements_in<T>(block),
                                       reduction_from(reduction));
    });
  });
}

sw_status sw_worker_broadcast(sw_worker* worker, sw_buffer values, int root) {
  return attempt([&] { worker_at(worker).broadcast(bytes_in(values), root); });
}

sw_status sw_worker_all_gather(sw_worker* worker, sw_buffer values, sw_arrays** all) {
  return give(all, [&] {
    const Type type = type_from(values.type);
    std::vector<Array> arrays;
    for (const auto& bytes : worker_at(worker).all_gather(bytes_in(values).as<const std::byte>()))
      arrays.emplace_back(type, Shape(bytes.size() / element_bytes(type)), bytes);
    return new sw_arrays{std::move(arrays)};
  });
}

sw_status sw_worker_fetch_add(sw_worker* worker, const char* counter, int64_t amount,
                              int64_t* before) {
  return give(before, [&] { return worker_at(worker).counter(text(counter)).fetch_add(amount); });
}

sw_status sw_worker_take(sw_worker* worker, const char* work_queue, uint64_t end, uint64_t most,
                         sw_work* work) {
  return give(work, [&] {
    const Work taken =
        worker_at(worker).work_queue(text(work_queue)).take(end, most).value_or(Work{});
    return sw_work{taken.begin, taken.end};
  });
}

sw_status sw_worker_queue(sw_worker* worker, const char* name, size_t count,
                          const char* const* field_names, const sw_array* fields,
                          sw_options options, sw_queue** queue) {
  return give(queue, [&] {
    std::vector<Field> all;
    for (const sw_array& field : list(fields, count)) {
      all.push_back({std::string(text(list(field_names, count)[all.size()])), type_from(field.type),
                     shape_from(field.rank, field.shape)});
    }
    return new sw_queue{
        worker_at(worker).queue(text(name), std::move(all), queue_options(options))};
  });
}

sw_status sw_queue_push(const sw_queue* queue, size_t count, const sw_array* record, double timeout,
                        bool* pushed) {
  return give(pushed, [&] {
    Record copy;
    for (const sw_array& array : list(record, count)) copy.push_back(copy_of(array));
    return at(queue).push(copy, patience(timeout));
  });
}

sw_status sw_queue_pop(const sw_queue* queue, double timeout, sw_arrays** record) {
  return give(record,
              [&] { return new sw_arrays{at(queue).pop(patience(timeout)).value_or(Record())}; });
}

sw_status sw_queue_sample(const sw_queue* queue, size_t runs, size_t length, double timeout,
                          sw_arrays** records) {
  return give(records, [&] {
    std::vector<Array> arrays;
    for (Record& record : at(queue).sample(runs, length, patience(timeout)))
      std::ranges::move(record, std::back_inserter(arrays));
    return new sw_arrays{std::move(arrays)};
  });
}

sw_status sw_queue_size(const sw_queue* queue, uint64_t* size) {
  return give(size, [&] { return at(queue).size(); });
}

sw_status sw_queue_close(const sw_queue* queue) {
  return attempt([&] { at(queue).close(); });
}

sw_status sw_queue_clear(const sw_queue* queue) {
  return attempt([&] { at(queue).clear(); });
}

void sw_queue_free(sw_queue* queue) { delete queue; }

sw_status sw_tasks_new(sw_worker* worker, const char* name, sw_tasks** tasks) {
  return give(tasks, [&] { return new sw_tasks(worker_at(worker), text(name)); });
}

sw_status sw_tasks_define(sw_tasks* tasks, const char* name, sw_function function, void* context) {
  return attempt([&] {
    if (function == nullptr) refuse_null();
    at(tasks).define(text(name), [=](std::string_view argument) {
      sw_buffer result = buffer_of({});
      call_back([&] { return function(buffer_of(argument), &result, context); });
      return std::string(characters_in(result));
    });
  });
}

sw_status sw_tasks_serve(sw_tasks* tasks, size_t count, const char* const* tags) {
  return attempt([&] {
    std::vector<std::string> all;
    for (const char* tag : list(tags, count)) all.emplace_back(text(tag));
    at(tasks).serve(all);
  });
}

sw_status sw_tasks_schedule(sw_tasks* tasks, const char* function, sw_buffer argument,
                            sw_options pin, sw_future** future) {
  return attempt([&] {
    const Future made =
        at(tasks).schedule(text(function), characters_in(argument), pin_options(pin));
    if (future != nullptr) *future = new sw_future{made};
  });
}

sw_status sw_tasks_join(sw_tasks* tasks) {
  return attempt([&] { at(tasks).join(); });
}

sw_status sw_tasks_close(sw_tasks* tasks) {
  return attempt([&] { at(tasks).close(); });
}

void sw_tasks_free(sw_tasks* tasks) { delete tasks; }

sw_status sw_future_get(const sw_future* future, sw_buffer* result) {
  return give(result, [&] { return buffer_of(at(future).get()); });
}

sw_status sw_future_done(const sw_future* future, bool* done) {
  return give(done, [&] { return at(future).done(); });
}

void sw_future_free(sw_future* future) { delete future; }
