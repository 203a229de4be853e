#include "runtime/standing/job_registry.h"

#include <fmt/format.h>

#include <random>

#include "checkpoint/folder.h"
#include "runtime/bootstrap/collective.h"
#include "runtime/bootstrap/settings.h"

namespace shardwell::runtime {
namespace {

/// Only what is a worker's to choose, and only within its range.
wire::JobSettings settings_for(const wire::JobSettings& asked, bool saves) {
  require(asked.mode <= Mode::async, "the mode is unknown");
  wire::JobSettings settings =
      settings_of({.mode = asked.mode,
                   .staleness = asked.staleness,
                   .seed = asked.seed,
                   .clip_norm = asked.clip_norm,
                   .max_rejections = static_cast<int>(asked.max_rejections),
                   .out = saves ? std::optional<std::string>("") : std::nullopt,
                   .checkpoints = asked.checkpoints.value_or(Checkpoints{}),
                   .timeout = asked.timeout_seconds});
  settings.is_elastic = true;
  settings.expected_workers = asked.expected_workers;
  return settings;
}

void keep_time(PendingCall& caller, const wire::JobSettings& settings) {
  require(is_timeout(settings.timeout_seconds), "the timeout is out of range");
  caller.connection.set_timeout(settings.timeout());
}

}  // namespace

void JobRegistry::join(PendingCall& caller) {
  const auto& join = std::get<wire::JoinRequest>(caller.call);
  const std::string name = join.job;
  require_ps_0();
  cluster::check_job_name(name);
  keep_time(caller, join.settings);

  auto job = jobs_.find(name);
  const bool is_new = job == jobs_.end();
  const bool is_fresh = is_new ? !is_stored(name) : job->second.is_fresh;
  const bool has_trained = is_new ? join.earlier_run || cut_off_.contains(name)
                                  : join.earlier_run.value_or(job->second.hosted->job().run) !=
                                        job->second.hosted->job().run;
  if (is_fresh && has_trained) {
    cut_off_.insert(name);
    throw Error(
        ErrorCategory::storage,
        fmt::format(
            "the job \"{}\" has lost shards, and {}. To start it afresh, run shardwell drop", name,
            server_.out ? "its checkpoints are gone from " + server_.out->string()
                        : "the servers have no --out to restore them from"));
  }
  if (is_new) {
    if (join.is_evaluator && (is_fresh || !unloaded_.contains(name)))
      throw Error(ErrorCategory::peer_lost,
                  fmt::format("no worker has begun the job \"{}\"", name));
    require(!server_.one_job_timeout || jobs_.empty(),
            "these servers are for one job, which has another name");
    for (const auto& [other, entry] : jobs_) entry.hosted->unload_if_dormant();
    std::random_device random;
    const wire::OpenJob opening{name, std::uniform_int_distribution<wire::RunId>()(random),
                                settings_for(join.settings, server_.out.has_value())};
    job =
        jobs_
            .emplace(name,
                     Entry{std::make_unique<HostedJob>(server_, event_loop_, opening, std::nullopt),
                           is_fresh})
            .first;
    if (unloaded_.erase(name) > 0 && join.is_evaluator) job->second.hosted->note_earlier_leaver();
  }
  job->second.hosted->admit(std::move(caller));
}

void JobRegistry::present_token(PendingCall& caller) {
  const auto& pass = std::get<wire::JoinToken>(caller.call);
  const auto job = jobs_.find(pass.job);
  if (server_.index == 0 || job == jobs_.end() || job->second.hosted->job().run != pass.run)
    throw Error(ErrorCategory::peer_lost, "the run has ended");
  keep_time(caller, pass.settings);
  job->second.hosted->admit(std::move(caller));
}

void JobRegistry::open(PendingCall& caller) {
  auto& opening = std::get<wire::OpenJob>(caller.call);
  require(server_.index != 0, "two servers take themselves for ps 0");
  cluster::check_job_name(opening.job);
  keep_time(caller, opening.settings);
  opening.settings = settings_for(opening.settings, server_.out.has_value());
  jobs_.erase(opening.job);
  jobs_[opening.job].hosted =
      std::make_unique<HostedJob>(server_, event_loop_, opening, std::move(caller.connection));
}

wire::ServerStatus JobRegistry::status() {
  std::map<std::string, wire::JobStatus> all;
  for (const std::string& name : cut_off_) all[name] = {name, "lost"};
  if (server_.index == 0 && server_.out && !server_.one_job_timeout) {
    for (const std::string& name : checkpoint::PosixFileSystem().list(*server_.out)) {
      if (const auto newest = newest_checkpoint(name))
        all[name] = {.name = name, .state = "stored", .step = checkpoint::step_of(*newest)};
    }
  }
  for (const auto& [name, job] : jobs_) all[name] = job.hosted->status();
  wire::ServerStatus status;
  for (auto& [name, job] : all) status.jobs.push_back(std::move(job));
  return status;
}

void JobRegistry::drop(const std::string& name) {
  require_ps_0();
  cluster::check_job_name(name);
  require(cut_off_.erase(name) > 0 || jobs_.contains(name) || is_stored(name),
          fmt::format("there is no job \"{}\"", name));
  if (const auto job = jobs_.extract(name))
    job.mapped().hosted->fail(
        {ErrorCategory::usage, fmt::format("the job \"{}\" was dropped", name)});
  if (!is_stored(name)) return;

  const checkpoint::Path folder = checkpoint::folder_in(server_.out_of(name).value());
  checkpoint::Path aside;
  for (int number = 1; aside.empty() || exists(aside); ++number)
    aside = folder.parent_path() / fmt::format("dropped-{}", number);
  checkpoint::PosixFileSystem().rename(folder, aside);
  transport::print_line(fmt::format("job {}: its checkpoints are now in {}", name, aside.string()));
}

void JobRegistry::close_all(const Error& reason,
                            const std::function<void(const Error&)>& on_delay) {
  constexpr std::chrono::seconds kTimeForOneTry(3);
  for (const auto& [name, job] : jobs_) job.hosted->close(reason);
  bool has_told = on_delay == nullptr;
  for (const auto& [name, job] : jobs_) {
    while (!job.hosted->await_end(kTimeForOneTry)) {
      const std::string fault = job.hosted->news().save_fault;
      if (fault.empty() || std::exchange(has_told, true)) continue;
      on_delay(
          {ErrorCategory::storage,
           fmt::format("the job \"{}\" was not saved: {}. ps 0 keeps trying, and exits once it "
                       "is. Then stop any others",
                       name, fault)});
    }
  }
  for (const auto& [name, job] : std::exchange(jobs_, {})) {
    if (const HostedJob::StatusSnapshot news = job.hosted->news(); news.is_unsaved) {
      throw Error(ErrorCategory::storage,
                  fmt::format("the job \"{}\" was not saved: {}", name, news.final_error->what()));
    }
  }
}

std::optional<Error> JobRegistry::reap() {
  std::optional<Error> final_error;
  std::erase_if(jobs_, [&](const auto& job) {
    const HostedJob::StatusSnapshot news = job.second.hosted->news();
    if (!news.final_error) return false;
    if (news.is_unloaded) {
      cut_off_.erase(job.first);
      if (news.leavers > 0) unloaded_.insert(job.first);
    } else if (news.status.step > 0 && news.final_error->category() == ErrorCategory::peer_lost) {
      cut_off_.insert(job.first);
    }
    final_error = news.final_error;
    return true;
  });
  return final_error;
}

void JobRegistry::require_ps_0() const { require(server_.index == 0, "only ps 0 takes this call"); }

std::optional<checkpoint::Path> JobRegistry::newest_checkpoint(const std::string& name) const {
  checkpoint::PosixFileSystem files;
  const auto out = server_.out_of(name);
  if (!out) return std::nullopt;
  const auto all = checkpoint::checkpoints_in(files, checkpoint::folder_in(*out));
  return all.empty() ? std::nullopt : std::optional(all.front());
}

}  // namespace shardwell::runtime
