#pragma once

// The C API, for C99 and later. Each function is the C++ one of the same name, whose header has its
// contract; comments here give only what differs.
//
// A function that returns `sw_status` has written its last argument only if that is `SW_OK`. No
// exception leaves it, and a null pointer where an object is needed is a usage error. Free each
// object that you get with its `_free`, which takes null; a worker and the arrays of other objects
// are only lent. Later releases append enumerators, and arrays or elements to results.

// NOLINTBEGIN(modernize-*): this is C.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "shardwell/export.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Errors ----

// C lets an enum hold any int. C++ does so only if told, and we must read one to refuse it.
#ifdef __cplusplus
#define SHARDWELL_ANY_INT : int
#else
#define SHARDWELL_ANY_INT
#endif

/// Success, or an `ErrorCategory`.
typedef enum sw_status SHARDWELL_ANY_INT {
  SW_OK,
  SW_USAGE,
  SW_INPUT,
  SW_PEER_LOST,
  SW_TIMEOUT,
  SW_STORAGE,
  SW_DEVICE,
  SW_DIVERGED,
  SW_PROGRAM,
  SW_INTERNAL,
  SW_INTERRUPTED
} sw_status;

/// The message of this thread's last error. It lasts until the next.
SHARDWELL_API const char* sw_error_message(void);
/// Makes this the thread's last error, and returns `status`. It is how a callback fails.
SHARDWELL_API sw_status sw_fail(sw_status status, const char* message);
SHARDWELL_API int sw_exit_status(sw_status status);
SHARDWELL_API const char* sw_version(void);

// ---- Values ----

/// Names and values in turn, and then NULL: `{"optimizer", "adam", "lr", "0.001", NULL}`. NULL is
/// no options. docs/c.md lists the names; one that is unknown is a usage error.
typedef const char* const* sw_options;

typedef enum sw_type SHARDWELL_ANY_INT {
  SW_FLOAT32,
  SW_FLOAT64,
  SW_FLOAT16,
  SW_BFLOAT16,
  SW_INT32,
  SW_INT64,
  SW_UINT8,
  SW_BOOL
} sw_type;

typedef enum sw_memory SHARDWELL_ANY_INT { SW_MEMORY_HOST, SW_MEMORY_CUDA } sw_memory;

/// Contiguous elements in the caller's memory. Ids are `SW_INT64`, taken by their bits.
typedef struct sw_buffer {
  void* data;
  size_t size;  ///< In elements.
  sw_type type;
  sw_memory memory;
  void* stream;  ///< A `cudaStream_t`, for `SW_MEMORY_CUDA`.
} sw_buffer;

/// A buffer on the host. Only calls that fill it write to it.
static inline sw_buffer sw_host(const void* data, size_t size, sw_type type) {
  // NOLINTNEXTLINE(*-to-ptr)
  const sw_buffer buffer = {(void*)(uintptr_t)data, size, type, SW_MEMORY_HOST, NULL};
  return buffer;
}

/// Elements on the host, in row-major order. In a queue's field `data` is unused, and an extent of
/// -1 is one that each record chooses.
typedef struct sw_array {
  sw_type type;
  size_t rank;
  const int64_t* shape;
  const void* data;
} sw_array;

/// Arrays that a call has made.
typedef struct sw_arrays sw_arrays;
SHARDWELL_API size_t sw_arrays_count(const sw_arrays* arrays);
/// Past the count it has no data.
SHARDWELL_API sw_array sw_arrays_at(const sw_arrays* arrays, size_t index);
SHARDWELL_API void sw_arrays_free(sw_arrays* arrays);

/// A transfer in the background. A call that takes `sw_handle**` blocks if that is NULL.
typedef struct sw_handle sw_handle;
SHARDWELL_API sw_status sw_handle_wait(sw_handle* handle);
SHARDWELL_API sw_status sw_handle_done(sw_handle* handle, bool* done);
SHARDWELL_API void sw_handle_free(sw_handle* handle);

// ---- Jobs ----

typedef struct sw_job sw_job;
typedef struct sw_worker sw_worker;

/// Sets `result`, which is empty until then, to bytes on the host. They are copied as soon as the
/// function has returned, so they must outlast it. Keep resources in the context.
typedef sw_status (*sw_function)(sw_buffer argument, sw_buffer* result, void* context);

typedef sw_status (*sw_body)(sw_worker* worker, void* context);
/// `evaluate` may be NULL. Returns the exit status.
SHARDWELL_API int sw_run(sw_options options, sw_body body, sw_body evaluate, void* context);

/// `communicator` is NULL, or points to what `MPI_Comm_c2f` gave.
SHARDWELL_API sw_status sw_job_new(sw_options options, const int64_t* communicator, sw_job** job);
/// For the fields of `Launcher`. `context` must last as long as the job.
SHARDWELL_API sw_status sw_job_new_with_launcher(sw_options options, const char* address, int rank,
                                                 int size, sw_function concatenate, void* context,
                                                 sw_job** job);
/// "ps", "worker", "colocated" or "evaluator".
SHARDWELL_API const char* sw_job_role(const sw_job* job);
SHARDWELL_API sw_status sw_job_worker(sw_job* job, sw_worker** worker);
SHARDWELL_API sw_status sw_job_next_checkpoint(sw_job* job, sw_worker** worker);
SHARDWELL_API sw_status sw_job_finish(sw_job* job);
SHARDWELL_API void sw_job_abort(sw_job* job, sw_status status, const char* message);
/// With what `sw_worker_checkpoint` would be given, for a job with manual checkpoints.
SHARDWELL_API void sw_job_abort_and_remember(sw_job* job, sw_status status, const char* message,
                                             sw_buffer bytes);
/// Finishes the job unless it has ended, so after a failure call `sw_job_abort` first.
SHARDWELL_API void sw_job_free(sw_job* job);

/// `check` is called now and then while the main thread waits, and aborts the job by returning
/// true.
SHARDWELL_API void sw_set_interrupt_check(bool (*check)(void));

// ---- Workers ----

SHARDWELL_API int sw_worker_index(const sw_worker* worker);
SHARDWELL_API int sw_worker_count(const sw_worker* worker);
SHARDWELL_API int sw_worker_ps_count(const sw_worker* worker);
/// -1 without one.
SHARDWELL_API int sw_worker_gpu(const sw_worker* worker);
SHARDWELL_API const char* sw_worker_mode(const sw_worker* worker);
SHARDWELL_API const char* sw_worker_transport(const sw_worker* worker);
SHARDWELL_API bool sw_worker_is_colocated(const sw_worker* worker);
SHARDWELL_API bool sw_worker_is_elastic(const sw_worker* worker);
SHARDWELL_API bool sw_worker_has_checkpoints(const sw_worker* worker);

/// These give three arrays: the step (int64), the bytes, and `is_inherited` (bool).
SHARDWELL_API sw_status sw_worker_resumed(const sw_worker* worker, sw_arrays** resumed);
SHARDWELL_API sw_status sw_worker_recall(sw_worker* worker, sw_arrays** resumed);

typedef enum sw_saving SHARDWELL_ANY_INT { SW_SAVE_IN_BACKGROUND, SW_SAVE_TO_THE_END } sw_saving;
SHARDWELL_API sw_status sw_worker_checkpoint(sw_worker* worker, sw_buffer bytes, sw_saving saving);
SHARDWELL_API sw_status sw_worker_should_stop(const sw_worker* worker, bool* should_stop);
SHARDWELL_API sw_status sw_worker_interrupt(sw_worker* worker);
SHARDWELL_API sw_status sw_worker_sit_out(sw_worker* worker);
SHARDWELL_API sw_status sw_worker_generation(const sw_worker* worker, uint64_t* generation);

typedef enum sw_reduction SHARDWELL_ANY_INT {
  SW_REDUCE_SUM,
  SW_REDUCE_MIN,
  SW_REDUCE_MAX
} sw_reduction;
SHARDWELL_API sw_status sw_worker_barrier(sw_worker* worker);
SHARDWELL_API sw_status sw_worker_all_reduce(sw_worker* worker, sw_buffer values,
                                             sw_reduction reduction);
SHARDWELL_API sw_status sw_worker_reduce_scatter(sw_worker* worker, sw_buffer values,
                                                 sw_buffer block, sw_reduction reduction);
SHARDWELL_API sw_status sw_worker_broadcast(sw_worker* worker, sw_buffer values, int root);
/// Gives an array of one dimension for each worker.
SHARDWELL_API sw_status sw_worker_all_gather(sw_worker* worker, sw_buffer values, sw_arrays** all);

/// `Counter::fetch_add`.
SHARDWELL_API sw_status sw_worker_fetch_add(sw_worker* worker, const char* counter, int64_t amount,
                                            int64_t* before);

typedef struct sw_work {
  uint64_t begin;
  uint64_t end;
} sw_work;
/// `WorkQueue::take`. Where that gives nothing, the work is empty.
SHARDWELL_API sw_status sw_worker_take(sw_worker* worker, const char* work_queue, uint64_t end,
                                       uint64_t most, sw_work* work);

/// Gives one float64 array with the fields of `Timing`.
SHARDWELL_API sw_status sw_worker_timing(const sw_worker* worker, sw_arrays** timing);
/// Gives an int64 array for each ps, with the fields of `ShardStats`.
SHARDWELL_API sw_status sw_worker_shards(sw_worker* worker, sw_arrays** shards);

// ---- Variables ----

typedef struct sw_tensor sw_tensor;
/// `values` is NULL, or the first values in place of the option `init`.
SHARDWELL_API sw_status sw_worker_tensor(sw_worker* worker, const char* name, size_t rank,
                                         const int64_t* shape, sw_options options,
                                         const sw_buffer* values, sw_tensor** tensor);
/// Gives null if there is no such tensor.
SHARDWELL_API sw_status sw_worker_find_tensor(sw_worker* worker, const char* name,
                                              sw_tensor** tensor);
SHARDWELL_API size_t sw_tensor_size(const sw_tensor* tensor);
/// Gives one int64 array with the extents.
SHARDWELL_API sw_status sw_tensor_shape(const sw_tensor* tensor, sw_arrays** shape);
SHARDWELL_API sw_status sw_tensor_pull(const sw_tensor* tensor, sw_buffer values,
                                       sw_handle** handle);
SHARDWELL_API sw_status sw_tensor_pull_exact(const sw_tensor* tensor, sw_buffer values);
SHARDWELL_API sw_status sw_tensor_view(const sw_tensor* tensor, const float** values);
SHARDWELL_API sw_status sw_tensor_cuda_view(const sw_tensor* tensor, void* stream,
                                            const float** values);
SHARDWELL_API sw_status sw_tensor_bind(const sw_tensor* tensor, sw_buffer values, bool* is_bound);
/// Gives the updates (int64), and then an array for each slot.
SHARDWELL_API sw_status sw_tensor_optimizer_state(const sw_tensor* tensor, sw_arrays** state);
/// The slots are on the host.
SHARDWELL_API sw_status sw_tensor_set_optimizer_state(const sw_tensor* tensor, uint64_t updates,
                                                      size_t count, const sw_buffer* slots);
SHARDWELL_API void sw_tensor_free(sw_tensor* tensor);

typedef struct sw_table sw_table;
SHARDWELL_API sw_status sw_worker_table(sw_worker* worker, const char* name, size_t width,
                                        sw_options options, sw_table** table);
/// Gives null if there is no such table.
SHARDWELL_API sw_status sw_worker_find_table(sw_worker* worker, const char* name, sw_table** table);
SHARDWELL_API size_t sw_table_width(const sw_table* table);
SHARDWELL_API sw_status sw_table_pull(const sw_table* table, sw_buffer ids, sw_buffer rows,
                                      sw_handle** handle);
SHARDWELL_API sw_status sw_table_lookup(const sw_table* table, sw_buffer ids, sw_buffer rows,
                                        sw_handle** handle);
/// `lengths` are int64, and `weights` may be null.
SHARDWELL_API sw_status sw_table_pull_bags(const sw_table* table, sw_buffer ids, sw_buffer lengths,
                                           const sw_buffer* weights, sw_buffer sums,
                                           sw_handle** handle);
SHARDWELL_API sw_status sw_table_size(const sw_table* table, uint64_t* size);
/// Any status but `SW_OK` ends the scan, which then returns it.
typedef sw_status (*sw_visitor)(size_t count, const uint64_t* ids, const float* rows,
                                void* context);
SHARDWELL_API sw_status sw_table_scan(const sw_table* table, sw_visitor visit, void* context);
SHARDWELL_API void sw_table_free(sw_table* table);

// ---- Steps ----

typedef struct sw_step sw_step;
SHARDWELL_API sw_status sw_worker_step(sw_worker* worker, size_t samples, sw_step** step);
SHARDWELL_API sw_status sw_step_push(sw_step* step, const sw_tensor* tensor, sw_buffer gradient,
                                     sw_handle** handle);
SHARDWELL_API sw_status sw_step_push_in_place(sw_step* step, const sw_tensor* tensor,
                                              sw_buffer gradient);
SHARDWELL_API sw_status sw_step_gradient(sw_step* step, const sw_tensor* tensor, float** gradient);
/// Gives null if nothing has been pushed to host memory.
SHARDWELL_API sw_status sw_step_pushed(sw_step* step, const sw_tensor* tensor,
                                       const float** values);
SHARDWELL_API sw_status sw_step_mark_ready(sw_step* step, const sw_tensor* tensor);
/// Fills `means` with a pointer for each tensor, or null if no worker has pushed to it.
SHARDWELL_API sw_status sw_step_mean_gradients(sw_step* step, size_t count,
                                               const sw_tensor* const* tensors,
                                               const float** means);
/// Fills `norms` with one for each tensor, and then one for each table.
SHARDWELL_API sw_status sw_step_gradient_norms(sw_step* step, size_t tensor_count,
                                               const sw_tensor* const* tensors, size_t table_count,
                                               const sw_table* const* tables, double* norms);
SHARDWELL_API sw_status sw_step_scale_gradients(sw_step* step, double factor);
SHARDWELL_API sw_status sw_step_cuda_gradient(sw_step* step, const sw_tensor* tensor, void* stream,
                                              float** gradient);
SHARDWELL_API sw_status sw_step_assign(sw_step* step, const sw_tensor* tensor, sw_buffer values);
SHARDWELL_API sw_status sw_step_add(sw_step* step, const sw_tensor* tensor, sw_buffer values);
SHARDWELL_API sw_status sw_step_push_rows(sw_step* step, const sw_table* table, sw_buffer ids,
                                          sw_buffer gradients, sw_handle** handle);
SHARDWELL_API sw_status sw_step_push_bags(sw_step* step, const sw_table* table, sw_buffer ids,
                                          sw_buffer lengths, const sw_buffer* weights,
                                          sw_buffer gradients);
SHARDWELL_API sw_status sw_step_erase_rows(sw_step* step, const sw_table* table, sw_buffer ids);
SHARDWELL_API sw_status sw_step_assign_rows(sw_step* step, const sw_table* table, sw_buffer ids,
                                            sw_buffer rows);
SHARDWELL_API sw_status sw_step_add_rows(sw_step* step, const sw_table* table, sw_buffer ids,
                                         sw_buffer rows);
/// For the tensor and the table that are not NULL or, if both are, for every variable.
SHARDWELL_API sw_status sw_step_set_learning_rate(sw_step* step, const sw_tensor* tensor,
                                                  const sw_table* table, double lr);
SHARDWELL_API sw_status sw_step_clip_norm(sw_step* step, double norm);
SHARDWELL_API sw_status sw_step_remember(sw_step* step, sw_buffer bytes);
SHARDWELL_API sw_status sw_step_complete(sw_step* step, const char* work_queue, sw_work work);

/// It belongs to its step. Later releases append more.
typedef struct sw_step_result {
  uint64_t number;
  uint64_t samples;
  double gradient_norm;
  const char* reason;
  int workers;
  bool accepted;
  bool wants_checkpoint;
  bool should_stop;
} sw_step_result;

/// Commits unless the step has been, and waits. `result` may be NULL.
SHARDWELL_API sw_status sw_step_commit(sw_step* step, const sw_step_result** result);
/// Then `sw_step_commit` waits for it.
SHARDWELL_API sw_status sw_step_commit_async(sw_step* step);
SHARDWELL_API sw_status sw_step_done(sw_step* step, bool* done);
SHARDWELL_API void sw_step_free(sw_step* step);

// ---- Reading checkpoints ----

typedef struct sw_reader sw_reader;
SHARDWELL_API sw_status sw_reader_open(const char* path, sw_reader** reader);
/// Gives NULL if there is none.
SHARDWELL_API sw_status sw_reader_newer(const sw_reader* reader, sw_reader** newer);
/// What these two give belongs to the reader. The array has a shape and no data.
SHARDWELL_API sw_status sw_reader_describe(const sw_reader* reader, const char** path,
                                           uint64_t* step, sw_buffer* bytes, size_t* variables);
SHARDWELL_API sw_status sw_reader_variable(const sw_reader* reader, size_t index, const char** name,
                                           bool* is_table, sw_array* shape);
SHARDWELL_API sw_status sw_reader_read(const sw_reader* reader, const char* tensor, uint64_t first,
                                       size_t count, float* values);
SHARDWELL_API sw_status sw_reader_lookup(const sw_reader* reader, const char* table, size_t count,
                                         const uint64_t* ids, size_t elements, float* rows);
SHARDWELL_API sw_status sw_reader_size(const sw_reader* reader, const char* table, uint64_t* size);
SHARDWELL_API sw_status sw_reader_scan(const sw_reader* reader, const char* table, sw_visitor visit,
                                       void* context);
SHARDWELL_API sw_status sw_reader_prepare(const sw_reader* reader, const char* table);
SHARDWELL_API void sw_reader_free(sw_reader* reader);

// ---- Queues ----

typedef struct sw_queue sw_queue;
SHARDWELL_API sw_status sw_worker_queue(sw_worker* worker, const char* name, size_t count,
                                        const char* const* field_names, const sw_array* fields,
                                        sw_options options, sw_queue** queue);

// A negative timeout is none. Records come as their arrays, one record after the other.
SHARDWELL_API sw_status sw_queue_push(const sw_queue* queue, size_t count, const sw_array* record,
                                      double timeout, bool* pushed);
SHARDWELL_API sw_status sw_queue_pop(const sw_queue* queue, double timeout, sw_arrays** record);
SHARDWELL_API sw_status sw_queue_sample(const sw_queue* queue, size_t runs, size_t length,
                                        double timeout, sw_arrays** records);
SHARDWELL_API sw_status sw_queue_size(const sw_queue* queue, uint64_t* size);
SHARDWELL_API sw_status sw_queue_close(const sw_queue* queue);
SHARDWELL_API sw_status sw_queue_clear(const sw_queue* queue);
SHARDWELL_API void sw_queue_free(sw_queue* queue);

// ---- Tasks ----

typedef struct sw_tasks sw_tasks;
typedef struct sw_future sw_future;

SHARDWELL_API sw_status sw_tasks_new(sw_worker* worker, const char* name, sw_tasks** tasks);
SHARDWELL_API sw_status sw_tasks_define(sw_tasks* tasks, const char* name, sw_function function,
                                        void* context);
SHARDWELL_API sw_status sw_tasks_serve(sw_tasks* tasks, size_t count, const char* const* tags);
/// `pin` has "worker" or "tag". `future` may be NULL.
SHARDWELL_API sw_status sw_tasks_schedule(sw_tasks* tasks, const char* function, sw_buffer argument,
                                          sw_options pin, sw_future** future);
SHARDWELL_API sw_status sw_tasks_join(sw_tasks* tasks);
SHARDWELL_API sw_status sw_tasks_close(sw_tasks* tasks);
/// Waits for the tasks that were scheduled, so after a failure call `sw_tasks_close` first.
SHARDWELL_API void sw_tasks_free(sw_tasks* tasks);

/// The bytes belong to the future.
SHARDWELL_API sw_status sw_future_get(const sw_future* future, sw_buffer* result);
SHARDWELL_API sw_status sw_future_done(const sw_future* future, bool* done);
SHARDWELL_API void sw_future_free(sw_future* future);

#ifdef __cplusplus
}
#endif

#undef SHARDWELL_ANY_INT

// NOLINTEND(modernize-*)
