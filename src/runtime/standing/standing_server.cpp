#include "runtime/standing/standing_server.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <list>

#include "cluster/memory.h"
#include "cluster/secret.h"
#include "runtime/bootstrap/collective.h"
#include "runtime/bootstrap/settings.h"
#include "runtime/engine/interrupt_check.h"
#include "runtime/standing/control_connection.h"
#include "runtime/standing/job_registry.h"
#include "store/overloaded.h"

namespace shardwell::runtime {
namespace {

using namespace std::chrono_literals;

constexpr auto kBetweenRounds = 100ms;

/// Each worker needs one, and the usual soft limit is 1,024.
void allow_all_open_files() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

std::string secret_of(const ServerConfig& server) {
  std::vector<cluster::HostPort> addresses = server.cluster;
  addresses.push_back(server.listen);
  return cluster::find_secret(server.secret_file, addresses, cluster::process_environment());
}

/// A name that only leads to loopback here is meant for other hosts all the same.
std::string interface_for(const cluster::HostPort& listen) {
  const bool hides = !listen.is_loopback() && transport::is_local(listen.host) &&
                     !transport::is_reachable_here(listen.host);
  return hides ? "0.0.0.0" : listen.host;
}

/// Accepts connections, and handles the one call that each makes.
class StandingServer {
 public:
  explicit StandingServer(ServerConfig server)
      : server_(std::move(server)), event_loop_(secret_of(server_)) {
    const std::string interface = interface_for(server_.listen);
    server_.listen.port = event_loop_.listen(interface, server_.listen.port,
                                             [this](transport::Connection connection) {
                                               const std::scoped_lock lock(mutex_);
                                               if (is_open_)
                                                 arrivals_.push_back(std::move(connection));
                                               bell_.ring();
                                             });
    if (server_.cluster.empty() && !server_.learns_cluster) server_.cluster = {server_.listen};
    const auto neighbours =
        server_.learns_cluster
            ? 1
            : std::ranges::count(server_.cluster, server_.cluster[server_.index].host,
                                 &cluster::HostPort::host);
    if (!server_.memory_limit) server_.memory_limit = cluster::memory_for_one_of(neighbours);
    transport::print_line(
        fmt::format("ps {}{} is listening on {}{}", server_.index,
                    server_.learns_cluster ? "" : fmt::format(" of {}", server_.cluster.size()),
                    cluster::HostPort{interface, server_.listen.port}.text(),
                    server_.out ? "" : "; without --out it saves nothing"));
  }
  StandingServer(const StandingServer&) = delete;
  StandingServer& operator=(const StandingServer&) = delete;
  ~StandingServer() {
    const std::scoped_lock lock(mutex_);
    is_open_ = false;
    arrivals_.clear();
  }

  void run() {
    InterruptCheck check;
    for (Clock::time_point last = Clock::now(); !is_stopped_;) {
      const std::uint32_t token = bell_.listen(transport::Doorbell::Listener::caller);
      const std::optional<Error> final_error = jobs_.reap();
      take_calls();
      if (signals_.caught() != 0 || (check.is_due() && InterruptCheck::run())) {
        jobs_.close_all(
            {ErrorCategory::peer_lost, fmt::format("ps {} is shutting down", server_.index)});
        throw Error(ErrorCategory::interrupted, "stopped by a signal");
      }
      // A longer gap is time in which this process did not run.
      const auto elapsed = std::min<wire::Duration>(Clock::now() - last, 2 * kBetweenRounds);
      last = Clock::now();
      if (server_.one_job_timeout && !is_stopped_) watch_only_job(final_error, elapsed);
      if (!is_stopped_) bell_.sleep(transport::Doorbell::Listener::caller, token, kBetweenRounds);
    }
    if (failure_) throw Error(*failure_);
  }

 private:
  void take_calls() {
    std::unique_lock lock(mutex_);
    for (transport::Connection& connection : arrivals_) {
      connection.report_to(bell_);
      connection.send_call(wire::ServerHello{server_.index, server_.addresses()});
    }
    greeted_.splice(greeted_.end(), arrivals_);
    lock.unlock();
    greeted_.remove_if([this](transport::Connection& connection) { return take_call(connection); });
  }

  /// False if none has come.
  bool take_call(transport::Connection& connection) {
    std::optional<PendingCall> caller;
    try {
      std::optional<wire::ServerCall> call = connection.poll_call();
      if (!call) return false;
      answer(caller.emplace(PendingCall{std::move(connection), std::move(*call)}));
    } catch (...) {
      const Error error =
          protocol::current_error(fmt::format("ps {}", server_.index), ErrorCategory::internal);
      if (caller && caller->connection.is_open())
        caller->connection.send_call(wire::Abort::of(error));
      if (is_stopped_) throw Error(error);
    }
    return true;
  }

  void answer(PendingCall& caller) {
    std::visit(
        store::Overloaded{
            [&](const wire::JoinRequest& join) {
              learn_cluster(join.cluster);
              jobs_.join(caller);
            },
            [&](const wire::JoinToken& /*pass*/) { jobs_.present_token(caller); },
            [&](const wire::OpenJob& job) {
              learn_cluster(job.cluster);
              jobs_.open(caller);
            },
            [&](const wire::AskStatus& /*ask*/) { caller.connection.send_call(jobs_.status()); },
            [&](const wire::DropJob& drop) {
              jobs_.drop(drop.job);
              caller.connection.send_call(wire::Ack{});
            },
            [&](const wire::StopServer& stop) {
              if (stop.failure) failure_ = stop.failure->error();
              is_stopped_ = true;
              jobs_.close_all(
                  {ErrorCategory::interrupted, "the servers were stopped"},
                  [&](const Error& delay) { caller.connection.send_call(wire::Abort::of(delay)); });
              caller.connection.send_call(wire::Ack{});
            },
            [](const auto& /*other*/) { wire::malformed(); },
        },
        caller.call);
  }

  // No job has begun before this, so no other thread reads the site.
  void learn_cluster(const std::vector<std::string>& addresses) {
    if (!server_.cluster.empty()) return;
    require(server_.index < addresses.size(),
            fmt::format("this is ps {}, but the caller lists {}", server_.index, addresses.size()));
    std::vector<cluster::HostPort> all;
    all.reserve(addresses.size());
    for (const std::string& address : addresses) all.push_back(cluster::parse_address(address));
    server_.cluster = std::move(all);
  }

  // The job is done when the workers that the cluster lists have left. Some may be late, or never
  // come, and more may come than are listed, so it is never over at once.
  void watch_only_job(const std::optional<Error>& final_error, wire::Duration elapsed) {
    constexpr auto kShortestWait = 2s;
    if (server_.index == 0 && final_error && final_error->category() != ErrorCategory::peer_lost)
      return end_only_job(final_error);
    HostedJob* const job = jobs_.only_job();
    const HostedJob::StatusSnapshot news =
        job != nullptr ? job->news() : HostedJob::StatusSnapshot{};
    const bool is_in_use =
        server_.index == 0
            ? news.status.state == "starting" ||
                  std::ranges::any_of(news.status.workers,
                                      [](const auto& worker) { return worker.place.has_value(); })
            : job != nullptr;
    unused_ = is_in_use ? wire::Duration() : unused_ + elapsed;

    const bool have_all_left = news.leavers > 0 && news.status.workers.empty() &&
                               news.leavers >= job->job().settings.expected_workers;
    if (unused_ < (have_all_left
                       ? kShortestWait
                       : *server_.one_job_timeout + (server_.index == 0 ? 0s : kShortestWait)))
      return;
    if (news.leavers > 0) return end_only_job(std::nullopt);
    end_only_job(Error(
        ErrorCategory::timeout,
        fmt::format("no worker has come for {:g} s", wire::in_seconds(*server_.one_job_timeout))));
  }

  void end_only_job(const std::optional<Error>& failure) {
    is_stopped_ = true;
    jobs_.close_all({ErrorCategory::interrupted, "it is over"});
    for (std::size_t ps = 1; server_.index == 0 && ps < server_.cluster.size(); ++ps) {
      try {
        ControlConnection(event_loop_, server_.cluster[ps])
            .ask<wire::Ack>(wire::StopServer{failure ? std::optional(wire::Abort::of(*failure))
                                                     : std::nullopt});
      } catch (const Error& gone) {
        print_error(gone);
      }
    }
    if (failure) throw Error(*failure);
  }

  ServerConfig server_;
  SignalCatcher signals_;
  transport::Doorbell bell_;
  std::mutex mutex_;  // For these two.
  bool is_open_ = true;
  std::list<transport::Connection> arrivals_;
  transport::EventLoop event_loop_;
  std::list<transport::Connection> greeted_;
  JobRegistry jobs_{server_, event_loop_};
  bool is_stopped_ = false;
  std::optional<Error> failure_;  // Of the one job, as ps 0 has told it.
  wire::Duration unused_{};
};

}  // namespace

void serve(ServerConfig server) {
  allow_all_open_files();
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));  // A file size limit then only fails a save.
  if (server.out) {
    server.out = absolute_path(server.out->string(), "out");
    std::error_code error;
    create_directories(*server.out, error);
    require(!error, fmt::format("cannot write checkpoints to {}: {}", server.out->string(),
                                error.message()));
  }
  StandingServer(std::move(server)).run();
}

wire::PsIndex own_index(const cluster::HostPort& listen,
                        const std::vector<cluster::HostPort>& cluster) {
  const auto first_label = [](const std::string& name) { return name.substr(0, name.find('.')); };
  const std::string own_name = first_label(transport::single_process_group()->host_name());
  const std::array<std::function<bool(const std::string&)>, 3> tests{
      [&](const std::string& host) { return host == listen.host; },
      [&](const std::string& host) { return first_label(host) == own_name; }, transport::is_local};
  for (const auto& is_own_host : tests) {
    const auto is_own = [&](const cluster::HostPort& address) {
      return address.port == listen.port && is_own_host(address.host);
    };
    if (std::ranges::count_if(cluster, is_own) == 1)
      return static_cast<wire::PsIndex>(std::ranges::find_if(cluster, is_own) - cluster.begin());
  }
  throw Error(ErrorCategory::usage,
              fmt::format("cannot tell which address of --cluster is {} on this host. Give --index",
                          listen.text()));
}

ServerConfig server_config_of(const cluster::ClusterSpec& membership, const Options& options) {
  cluster::HostPort listen =
      membership.servers.at(membership.knows_all_servers ? membership.index.value() : 0);
  if (!transport::is_local(listen.host)) listen.host = "0.0.0.0";  // It is a service's name.
  return {listen,
          membership.knows_all_servers ? membership.servers : std::vector<cluster::HostPort>(),
          *membership.index,
          options.secret_file,
          options.out,
          options.memory_limit,
          settings_of(options).timeout(),
          !membership.knows_all_servers};
}

}  // namespace shardwell::runtime
