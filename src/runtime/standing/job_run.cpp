#include "runtime/standing/job_run.h"

#include <fmt/format.h>

#include "checkpoint/folder.h"
#include "runtime/bootstrap/collective.h"
#include "runtime/bootstrap/out_folder.h"
#include "runtime/standing/control_connection.h"

namespace shardwell::runtime {
namespace {

JobConfig job_config_at(const ServerConfig& server, wire::JobSettings settings) {
  settings.memory_limit = server.memory_limit;
  return {
      wire::Roster::elastic(server.addresses()), std::move(settings), Transport::automatic, {}, {}};
}

}  // namespace

JobRun::JobRun(const ServerConfig& server, transport::EventLoop& event_loop,
               const wire::OpenJob& job, transport::Connection* ps_0, transport::Doorbell& bell)
    : server_(server),
      job_(job),
      job_config_(job_config_at(server, job.settings)),
      engine_(job_config_, connect(event_loop, ps_0, bell), nullptr,
              [](const Error& /*told_by_the_owner*/) {}) {}

JobRun::~JobRun() {
  // Workers must not take the closing of a connection for the loss of a ps, and come back.
  if (final_error()) channel_->send_to_all(wire::Abort::of(*final_error()));
}

Connections JobRun::connect(transport::EventLoop& event_loop, transport::Connection* ps_0,
                            transport::Doorbell& bell) {
  const wire::Roster& roster = job_config_.roster;
  const auto out = server_.out_of(job_.job);
  Connections connections{{.name = "socket",
                           .self = server_.index,
                           .doorbell = &bell,
                           .label = fmt::format("job {}: ", job_.job)}};
  connections.memory_of_all_jobs = server_.memory_used.get();
  job_.cluster = server_.addresses();
  if (out) {
    auto lease =
        is_ps_0() ? std::make_unique<checkpoint::Lease>(checkpoint::folder_in(*out)) : nullptr;
    if (lease) job_.lease = lease->token();
    connections.disk =
        std::make_unique<DiskThread>(checkpoint::folder_in(*out), job_.lease, std::move(lease));
  }
  require(out ? comes_to_be_held(connections.disk->folder(), job_.lease) : job_.lease == 0,
          fmt::format(
              "{} and {} do not see the same --out. Give all servers one folder that they share",
              roster.describe_ps(server_.index), roster.describe_ps(0)));

  auto channel = std::make_unique<transport::SocketChannel>();
  for (wire::PsIndex ps = 1; is_ps_0() && ps < server_.cluster.size(); ++ps) {
    ControlConnection line(event_loop, server_.cluster[ps], job_.settings.timeout());
    const auto& [index, cluster] = line.hello();
    require(index == ps && (cluster.empty() || cluster == job_.cluster),
            line.name() + " has another --cluster than ps 0");
    line.ask<wire::Ack>(job_);
    channel->add(ps, std::move(line).release(), roster.describe_ps(ps) + " is lost: ");
  }
  if (ps_0 != nullptr) {
    ps_0->send_call(wire::Ack{});
    channel->add(0, std::move(*ps_0), roster.describe_ps(0) + " is lost: ");
  }
  connections.routes.others = channel_ = channel.get();
  connections.routes.channels.push_back(std::move(channel));
  return connections;
}

bool JobRun::poll() {
  const bool worked = engine_.poll();
  if (!has_begun() && coordinator().has_begun()) {
    first_step_ = coordinator().steps();
    return true;
  }
  return worked;
}

void JobRun::admit(PendingCall& caller) {
  const auto* const application = std::get_if<wire::JoinRequest>(&caller.call);
  const wire::JoinToken pass =
      application != nullptr ? join(*application) : std::get<wire::JoinToken>(caller.call);
  const std::size_t known = job_config_.roster.workers().size();
  const bool is_seated =
      pass.worker < known && channel_->has(job_config_.roster.workers()[pass.worker]);
  constexpr std::size_t kMostOvertaken = 1 << 16;
  if (is_seated || pass.worker > known + kMostOvertaken ||
      engine_.state_machine().server()->has_lost(pass.worker)) {
    throw Error(ErrorCategory::peer_lost, "this worker has been dropped");
  }
  const wire::Rank rank = job_config_.roster.seat(pass.worker, pass.host, pass.place);
  if (is_ps_0()) {
    coordinator().admit(pass.worker);
    engine_.endpoint().notice(job_config_.roster.describe(rank) + " has joined");
  }
  caller.connection.send_call(is_ps_0() ? wire::ServerCall(pass) : wire::Ack{});
  channel_->add(rank, std::move(caller.connection), "");
}

wire::JoinToken JobRun::join(const wire::JoinRequest& join) {
  if (const char* option =
          join.is_evaluator ? nullptr : differing_option(job_.settings, join.settings)) {
    throw Error(ErrorCategory::usage,
                fmt::format("this worker and the job \"{}\" differ in the option {}. Give it the "
                            "same, or name another job",
                            job_.job, option));
  }
  wire::JoinToken pass;
  pass.job = job_.job;
  pass.run = job_.run;
  pass.first_step = first_step_.value();
  pass.settings = job_.settings;
  pass.settings.timeout_seconds = join.settings.timeout_seconds;
  pass.settings.compression = join.settings.compression;
  membership_.remove_departed(coordinator());
  membership_.admit(join, pass);
  return pass;
}

void JobRun::close(const Error& error) {
  if (!is_ps_0()) return engine_.state_machine().interrupt();
  has_begun() ? coordinator().close(error) : fail(error);
}

bool JobRun::unload_if_dormant() {
  if (!is_dormant()) return false;
  fail({ErrorCategory::peer_lost, "it is saved and has no workers, so it is unloaded"});
  return true;
}

wire::JobStatus JobRun::status(bool lists_variables) {
  constexpr std::chrono::seconds kWindow(5);
  wire::JobStatus status{job_.job, has_begun() ? "running" : "starting", job_.settings.mode};
  if (lists_variables) status.variables = engine_.state_machine().server()->survey();
  if (!is_ps_0() || !has_begun()) return status;

  membership_.remove_departed(coordinator());
  status.workers = membership_.present();
  if (status.workers.empty()) status.state = "idle";
  const RateSample now = rate_samples_.emplace_back(
      RateSample{Clock::now(), coordinator().steps(), coordinator().samples()});
  while (now.time - rate_samples_.front().time > kWindow) rate_samples_.pop_front();
  status.step = now.steps;
  if (const double seconds = wire::in_seconds(now.time - rate_samples_.front().time); seconds > 0) {
    status.steps_per_second =
        static_cast<double>(now.steps - rate_samples_.front().steps) / seconds;
    status.samples_per_second =
        static_cast<double>(now.samples - rate_samples_.front().samples) / seconds;
  }
  return status;
}

}  // namespace shardwell::runtime
