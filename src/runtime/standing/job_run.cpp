#include "runtime/standing/job_run.h"

#include <fmt/format.h>

#include "checkpoint/folder.h"
#include "runtime/collective.h"
#include "runtime/out_folder.h"
#include "runtime/standing/servers.h"

namespace shardwell::runtime {
namespace {

Agreement agreement_at(const Site& site, wire::Settings settings) {
  settings.memory_limit = site.memory_limit;
  return {
      wire::Roster::elastic(site.addresses()), std::move(settings), Transport::automatic, {}, {}};
}

}  // namespace

JobRun::JobRun(const Site& site, transport::Switchboard& switchboard, const wire::OpenJob& job,
               transport::Connection* ps_0, transport::Doorbell& bell)
    : site_(site),
      job_(job),
      agreement_(agreement_at(site, job.settings)),
      engine_(agreement_, connect(switchboard, ps_0, bell), nullptr,
              [](const Error& /*told_by_the_owner*/) {}) {}

JobRun::~JobRun() {
  // Workers must not take the closing of a connection for the loss of a ps, and come back.
  if (verdict()) channel_->send_to_all(wire::Abort::of(*verdict()));
}

Connections JobRun::connect(transport::Switchboard& switchboard, transport::Connection* ps_0,
                            transport::Doorbell& bell) {
  const wire::Roster& roster = agreement_.roster;
  const auto out = site_.out_of(job_.job);
  Connections connections{{.name = "socket",
                           .self = site_.index,
                           .doorbell = &bell,
                           .label = fmt::format("job {}: ", job_.job)}};
  connections.memory_of_all_jobs = site_.memory_used.get();
  job_.cluster = site_.addresses();
  if (out) {
    auto claim =
        is_ps_0() ? std::make_unique<checkpoint::Claim>(checkpoint::folder_in(*out)) : nullptr;
    if (claim) job_.claim = claim->token();
    connections.disk =
        std::make_unique<DiskThread>(checkpoint::folder_in(*out), job_.claim, std::move(claim));
  }
  require(out ? comes_to_be_held(connections.disk->folder(), job_.claim) : job_.claim == 0,
          fmt::format(
              "{} and {} do not see the same --out. Give all servers one folder that they share",
              roster.describe_ps(site_.index), roster.describe_ps(0)));

  auto channel = std::make_unique<transport::SocketChannel>();
  for (wire::PsIndex ps = 1; is_ps_0() && ps < site_.cluster.size(); ++ps) {
    Line line(switchboard, site_.cluster[ps], job_.settings.timeout());
    const auto& [index, cluster] = line.greeting();
    require(index == ps && (cluster.empty() || cluster == job_.cluster),
            line.name() + " has another --cluster than ps 0");
    line.ask<wire::Agreed>(job_);
    channel->add(ps, std::move(line).release(), roster.describe_ps(ps) + " is lost: ");
  }
  if (ps_0 != nullptr) {
    ps_0->send_call(wire::Agreed{});
    channel->add(0, std::move(*ps_0), roster.describe_ps(0) + " is lost: ");
  }
  connections.wiring.others = channel_ = channel.get();
  connections.wiring.channels.push_back(std::move(channel));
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

void JobRun::admit(Caller& caller) {
  const auto* const application = std::get_if<wire::Enlist>(&caller.call);
  const wire::Pass pass =
      application != nullptr ? enlist(*application) : std::get<wire::Pass>(caller.call);
  const std::size_t known = agreement_.roster.workers().size();
  const bool is_seated =
      pass.worker < known && channel_->has(agreement_.roster.workers()[pass.worker]);
  constexpr std::size_t kMostOvertaken = 1 << 16;
  if (is_seated || pass.worker > known + kMostOvertaken ||
      engine_.member().server()->has_lost(pass.worker)) {
    throw Error(ErrorCategory::peer_lost, "this worker has been dropped");
  }
  const wire::Rank rank = agreement_.roster.seat(pass.worker, pass.host, pass.place);
  if (is_ps_0()) {
    coordinator().admit(pass.worker);
    engine_.endpoint().notice(agreement_.roster.describe(rank) + " has joined");
  }
  caller.connection.send_call(is_ps_0() ? wire::Call(pass) : wire::Agreed{});
  channel_->add(rank, std::move(caller.connection), "");
}

wire::Pass JobRun::enlist(const wire::Enlist& enlist) {
  if (const char* option =
          enlist.is_evaluator ? nullptr : differing_option(job_.settings, enlist.settings)) {
    throw Error(ErrorCategory::usage,
                fmt::format("this worker and the job \"{}\" differ in the option {}. Give it the "
                            "same, or name another job",
                            job_.job, option));
  }
  wire::Pass pass;
  pass.job = job_.job;
  pass.run = job_.run;
  pass.first_step = first_step_.value();
  pass.settings = job_.settings;
  pass.settings.timeout_seconds = enlist.settings.timeout_seconds;
  pass.settings.compression = enlist.settings.compression;
  guests_.strike_off_those_gone(coordinator());
  guests_.admit(enlist, pass);
  return pass;
}

void JobRun::close(const Error& error) {
  if (!is_ps_0()) return engine_.member().interrupt();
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
  if (lists_variables) status.variables = engine_.member().server()->survey();
  if (!is_ps_0() || !has_begun()) return status;

  guests_.strike_off_those_gone(coordinator());
  status.workers = guests_.present();
  if (status.workers.empty()) status.state = "idle";
  const Tally now =
      tallies_.emplace_back(Tally{Clock::now(), coordinator().steps(), coordinator().samples()});
  while (now.time - tallies_.front().time > kWindow) tallies_.pop_front();
  status.step = now.steps;
  if (const double seconds = wire::in_seconds(now.time - tallies_.front().time); seconds > 0) {
    status.steps_per_second = static_cast<double>(now.steps - tallies_.front().steps) / seconds;
    status.samples_per_second =
        static_cast<double>(now.samples - tallies_.front().samples) / seconds;
  }
  return status;
}

}  // namespace shardwell::runtime
