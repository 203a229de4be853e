// The C API of jobs, and of what a worker knows of its job.

#include <fmt/format.h>

#include <array>

#include "c/boundary.h"
#include "c/options.h"

using namespace shardwell;
using namespace shardwell::c;

struct sw_job : Job {
  using Job::Job;
};

namespace {

sw_worker* lent(Worker* worker) { return reinterpret_cast<sw_worker*>(worker); }

/// What `read` gives, or `otherwise` if there is no worker.
template <class T, class Read>
T fact_of(const sw_worker* worker, T otherwise, Read read) noexcept {
  return worker != nullptr ? std::invoke(read, worker_at(worker)) : otherwise;
}

sw_arrays* arrays_of(const Resumed& resumed) {
  return new sw_arrays{
      {static_cast<std::int64_t>(resumed.step), resumed.bytes, resumed.is_inherited}};
}

}  // namespace

int sw_run(sw_options options, sw_body body, sw_body evaluate, void* context) {
  const auto entering = [context](sw_body callback) -> std::function<void(Worker&)> {
    if (callback == nullptr) return nullptr;
    return [=](Worker& worker) { call_back([&] { return callback(lent(&worker), context); }); };
  };
  int exit_status = 0;
  const sw_status status = attempt([&] {
    if (body == nullptr) refuse_null();
    exit_status = run(job_options(options), entering(body), entering(evaluate));
  });
  if (status == SW_OK) return exit_status;
  attempt([] { fmt::print(stderr, "shardwell: {}\n", sw_error_message()); });
  return sw_exit_status(status);
}

sw_status sw_job_new(sw_options options, const int64_t* communicator, sw_job** job) {
  return give(job, [&] {
    return communicator != nullptr ? new sw_job(job_options(options), {*communicator})
                                   : new sw_job(job_options(options));
  });
}

sw_status sw_job_new_with_launcher(sw_options options, const char* address, int rank, int size,
                                   sw_function concatenate, void* context, sw_job** job) {
  return give(job, [&] {
    if (concatenate == nullptr) refuse_null();
    const auto call = [concatenate, context](std::span<const std::byte> own) {
      sw_buffer joined = sw_host(nullptr, 0, SW_UINT8);
      call_back(
          [&] { return concatenate(sw_host(own.data(), own.size(), SW_UINT8), &joined, context); });
      const std::span<const std::byte> bytes = on_host(joined);
      return std::vector(bytes.begin(), bytes.end());
    };
    return new sw_job(job_options(options), Launcher{std::string(text(address)), rank, size, call});
  });
}

const char* sw_job_role(const sw_job* job) {
  return job != nullptr ? to_string(job->role()).data() : "";
}

sw_status sw_job_worker(sw_job* job, sw_worker** worker) {
  return give(worker, [&] { return lent(&at(job).worker()); });
}

sw_status sw_job_next_checkpoint(sw_job* job, sw_worker** worker) {
  return give(worker, [&] { return lent(at(job).next_checkpoint()); });
}

sw_status sw_job_finish(sw_job* job) {
  return attempt([&] { at(job).finish(); });
}

void sw_job_abort(sw_job* job, sw_status status, const char* message) {
  attempt([&] { at(job).abort(error_of(status, message)); });
}

void sw_job_abort_and_remember(sw_job* job, sw_status status, const char* message,
                               sw_buffer bytes) {
  if (attempt([&] { at(job).abort(error_of(status, message), on_host(bytes)); }) != SW_OK)
    sw_job_abort(job, status, message);
}

void sw_set_interrupt_check(bool (*check)()) { set_interrupt_check(check); }

void sw_job_free(sw_job* job) { delete job; }

int sw_worker_index(const sw_worker* worker) { return fact_of(worker, -1, &Worker::index); }
int sw_worker_count(const sw_worker* worker) { return fact_of(worker, 0, &Worker::count); }
int sw_worker_ps_count(const sw_worker* worker) { return fact_of(worker, 0, &Worker::ps_count); }

int sw_worker_gpu(const sw_worker* worker) {
  return fact_of(worker, std::optional<int>(), &Worker::gpu).value_or(-1);
}

const char* sw_worker_mode(const sw_worker* worker) {
  return fact_of(worker, "", [](const Worker& own) { return to_string(own.mode()).data(); });
}

const char* sw_worker_transport(const sw_worker* worker) {
  return fact_of(worker, "", [](const Worker& own) { return own.transport().data(); });
}

bool sw_worker_is_colocated(const sw_worker* worker) {
  return fact_of(worker, false, &Worker::is_colocated);
}
bool sw_worker_is_elastic(const sw_worker* worker) {
  return fact_of(worker, false, &Worker::is_elastic);
}
bool sw_worker_has_checkpoints(const sw_worker* worker) {
  return fact_of(worker, false, &Worker::has_checkpoints);
}

sw_status sw_worker_resumed(const sw_worker* worker, sw_arrays** resumed) {
  return give(resumed, [&] { return arrays_of(worker_at(worker).resumed()); });
}

sw_status sw_worker_recall(sw_worker* worker, sw_arrays** resumed) {
  return give(resumed, [&] { return arrays_of(worker_at(worker).recall()); });
}

sw_status sw_worker_checkpoint(sw_worker* worker, sw_buffer bytes, sw_saving saving) {
  return attempt([&] {
    if (saving != SW_SAVE_IN_BACKGROUND && saving != SW_SAVE_TO_THE_END)
      throw Error(ErrorCategory::usage, "that is no sw_saving");
    worker_at(worker).checkpoint(
        bytes_in(bytes), saving == SW_SAVE_TO_THE_END ? Saving::to_the_end : Saving::in_background);
  });
}

sw_status sw_worker_should_stop(const sw_worker* worker, bool* should_stop) {
  return give(should_stop, [&] { return worker_at(worker).should_stop(); });
}

sw_status sw_worker_interrupt(sw_worker* worker) {
  return attempt([&] { worker_at(worker).interrupt(); });
}

sw_status sw_worker_sit_out(sw_worker* worker) {
  return attempt([&] { worker_at(worker).sit_out(); });
}

sw_status sw_worker_generation(const sw_worker* worker, uint64_t* generation) {
  return give(generation, [&] { return worker_at(worker).generation(); });
}

sw_status sw_worker_timing(const sw_worker* worker, sw_arrays** timing) {
  return give(timing, [&] {
    const auto [compute, push, pull, wait] = worker_at(worker).timing();
    return new sw_arrays{{std::array{compute, push, pull, wait}}};
  });
}

sw_status sw_worker_shards(sw_worker* worker, sw_arrays** shards) {
  return give(shards, [&] {
    std::vector<Array> all;
    for (const auto& [bytes, rows, bytes_in, bytes_out] : worker_at(worker).shards()) {
      const std::array figures{bytes, rows, bytes_in, bytes_out};
      all.emplace_back(Type::int64, Shape(figures.size()), bytes_of(figures).span());
    }
    return new sw_arrays{std::move(all)};
  });
}
