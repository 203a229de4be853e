#include "runtime/standing/hosted_job.h"

#include <fmt/format.h>
#include <malloc.h>

#include <future>
#include <utility>

namespace shardwell::runtime {

HostedJob::HostedJob(const ServerConfig& server, transport::EventLoop& event_loop,
                     wire::OpenJob job, std::optional<transport::Connection> ps_0)
    : job_(std::move(job)),
      ps_0_(std::move(ps_0)),
      news_{{job_.job, "starting"}},
      thread_([this, &server, &event_loop] { run(server, event_loop); }) {}

HostedJob::StatusSnapshot HostedJob::news() {
  const std::scoped_lock lock(mutex_);
  return news_;
}

wire::JobStatus HostedJob::status() {
  const auto answer = std::make_shared<std::promise<wire::JobStatus>>();
  post([answer](JobRun& run) { answer->set_value(run.status(true)); });
  auto future = answer->get_future();
  if (future.wait_for(std::chrono::seconds(1)) == std::future_status::ready) return future.get();
  wire::JobStatus last = news().status;
  if (last.state != "starting") last.state = "busy";
  return last;
}

void HostedJob::admit(PendingCall caller) {
  const std::scoped_lock lock(mutex_);
  if (news_.final_error) return caller.connection.send_call(wire::Abort::of(*news_.final_error));
  callers_.push_back(std::move(caller));
  bell_.ring();
}

void HostedJob::close(const Error& error) {
  post([error](JobRun& run) { run.close(error); });
}

void HostedJob::fail(const Error& error) {
  post([error](JobRun& run) { run.fail(error); });
}

void HostedJob::note_earlier_leaver() {
  post([](JobRun& run) { run.note_earlier_leaver(); });
}

void HostedJob::unload_if_dormant() {
  constexpr std::chrono::milliseconds kMoment(200);
  if (news().status.state == "starting") return;
  const auto answer = std::make_shared<std::promise<bool>>();
  post([this, answer](JobRun& run) {
    unload_unless_called(run);
    answer->set_value(is_unloading_);
  });
  auto unloads = answer->get_future();
  if (unloads.wait_for(kMoment) == std::future_status::ready && unloads.get())
    static_cast<void>(await_end(5 * kMoment));
}

void HostedJob::unload_unless_called(JobRun& run) {
  const std::scoped_lock lock(mutex_);
  is_unloading_ = is_unloading_ || (callers_.empty() && run.unload_if_dormant());
}

bool HostedJob::await_end(wire::Duration time_limit) {
  std::unique_lock lock(mutex_);
  return ended_.wait_for(lock, time_limit, [this] { return news_.final_error.has_value(); });
}

void HostedJob::post(std::function<void(JobRun&)> task) {
  const std::scoped_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  bell_.ring();
}

void HostedJob::run(const ServerConfig& server, transport::EventLoop& event_loop) {
  std::optional<JobRun> run;
  const Error final_error = [&] {
    try {
      return drive(run.emplace(server, event_loop, job_, ps_0_ ? &*ps_0_ : nullptr, bell_));
    } catch (...) {
      return protocol::current_error(fmt::format("ps {}", server.index), ErrorCategory::internal);
    }
  }();
  const auto abort = wire::Abort::of(final_error);
  if (run || final_error.category() != ErrorCategory::peer_lost)
    transport::print_line(fmt::format("job {}: {}", job_.job, final_error.what()));
  if (!run && ps_0_ && ps_0_->is_open()) ps_0_->send_call(abort);
  const bool is_unsaved = run && run->is_unsaved() && !is_unloading_;
  run.reset();
  malloc_trim(0);

  const std::scoped_lock lock(mutex_);
  for (PendingCall& caller : std::exchange(callers_, {})) caller.connection.send_call(abort);
  news_.final_error = final_error;
  news_.is_unsaved = is_unsaved;
  news_.is_unloaded = is_unloading_;
  ended_.notify_all();
}

Error HostedJob::drive(JobRun& run) {
  constexpr std::chrono::milliseconds kBetweenNews(100);
  constexpr std::chrono::seconds kLongestDormant(2);  // Workers often follow each other closely.
  Clock::time_point last_used = Clock::now();
  for (Clock::time_point next_news{}; !run.final_error();) {
    if (const Clock::time_point now = Clock::now(); now >= next_news) {
      next_news = now + kBetweenNews;
      if (!run.is_dormant()) last_used = now;
      if (now - last_used >= kLongestDormant) unload_unless_called(run);
      const std::scoped_lock lock(mutex_);
      news_ = {run.status(false), run.leavers(), run.save_fault()};
    }
    const auto works = [&] { return std::max(run.poll(), do_chores(run)); };
    if (works()) continue;
    const std::uint32_t token = bell_.listen(transport::Doorbell::Listener::caller);
    if (!works()) bell_.sleep(transport::Doorbell::Listener::caller, token, kBetweenNews);
    bell_.stop_listening(transport::Doorbell::Listener::caller);
  }
  return *run.final_error();
}

bool HostedJob::do_chores(JobRun& run) {
  std::unique_lock lock(mutex_);
  const auto admits = [&] { return run.has_begun() && !is_unloading_ && !callers_.empty(); };
  if (run.final_error() || (tasks_.empty() && !admits())) return false;
  const auto tasks = std::exchange(tasks_, {});
  lock.unlock();
  for (const auto& task : tasks) task(run);
  lock.lock();
  auto callers = admits() ? std::exchange(callers_, {}) : std::deque<PendingCall>();
  lock.unlock();
  for (PendingCall& caller : callers) {
    try {
      run.admit(caller);
    } catch (const Error& refusal) {
      caller.connection.send_call(wire::Abort::of(refusal));
    }
  }
  return true;
}

}  // namespace shardwell::runtime
