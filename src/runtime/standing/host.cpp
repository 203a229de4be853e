#include "runtime/standing/host.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <list>

#include "cluster/memory.h"
#include "cluster/secret.h"
#include "runtime/collective.h"
#include "runtime/interrupt_check.h"
#include "runtime/settings.h"
#include "runtime/standing/job_book.h"
#include "runtime/standing/servers.h"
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

std::string secret_of(const Site& site) {
  std::vector<cluster::Address> addresses = site.cluster;
  addresses.push_back(site.listen);
  return cluster::find_secret(site.secret_file, addresses, cluster::process_environment());
}

/// A name that only leads to loopback here is meant for other hosts all the same.
std::string interface_for(const cluster::Address& listen) {
  const bool hides = !listen.is_loopback() && transport::is_local(listen.host) &&
                     !transport::is_reachable_here(listen.host);
  return hides ? "0.0.0.0" : listen.host;
}

/// Accepts connections, and handles the one call that each makes.
class Host {
 public:
  explicit Host(Site site) : site_(std::move(site)), switchboard_(secret_of(site_)) {
    const std::string interface = interface_for(site_.listen);
    site_.listen.port =
        switchboard_.listen(interface, site_.listen.port, [this](transport::Connection connection) {
          const std::scoped_lock lock(mutex_);
          if (is_open_) arrivals_.push_back(std::move(connection));
          bell_.ring();
        });
    if (site_.cluster.empty() && !site_.learns_cluster) site_.cluster = {site_.listen};
    const auto neighbours = site_.learns_cluster
                                ? 1
                                : std::ranges::count(site_.cluster, site_.cluster[site_.index].host,
                                                     &cluster::Address::host);
    if (!site_.memory_limit) site_.memory_limit = cluster::memory_for_one_of(neighbours);
    transport::print_line(
        fmt::format("ps {}{} is listening on {}{}", site_.index,
                    site_.learns_cluster ? "" : fmt::format(" of {}", site_.cluster.size()),
                    cluster::Address{interface, site_.listen.port}.text(),
                    site_.out ? "" : "; without --out it saves nothing"));
  }
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  Host(Host&&) = delete;
  Host& operator=(Host&&) = delete;
  ~Host() {
    const std::scoped_lock lock(mutex_);
    is_open_ = false;
    arrivals_.clear();
  }

  void run() {
    InterruptCheck check;
    for (Clock::time_point last = Clock::now(); !is_stopped_;) {
      const std::uint32_t token = bell_.listen(transport::Doorbell::Listener::caller);
      const std::optional<Error> verdict = jobs_.reap();
      take_calls();
      if (signals_.caught() != 0 || (check.is_due() && InterruptCheck::run())) {
        jobs_.close_all(
            {ErrorCategory::peer_lost, fmt::format("ps {} is shutting down", site_.index)});
        throw Error(ErrorCategory::interrupted, "stopped by a signal");
      }
      // A longer gap is time in which this process did not run.
      const auto elapsed = std::min<wire::Duration>(Clock::now() - last, 2 * kBetweenRounds);
      last = Clock::now();
      if (site_.one_job_patience && !is_stopped_) watch_only_job(verdict, elapsed);
      if (!is_stopped_) bell_.sleep(transport::Doorbell::Listener::caller, token, kBetweenRounds);
    }
    if (failure_) throw Error(*failure_);
  }

 private:
  void take_calls() {
    std::unique_lock lock(mutex_);
    for (transport::Connection& connection : arrivals_) {
      connection.report_to(bell_);
      connection.send_call(wire::Greeting{site_.index, site_.addresses()});
    }
    greeted_.splice(greeted_.end(), arrivals_);
    lock.unlock();
    greeted_.remove_if([this](transport::Connection& connection) { return take_call(connection); });
  }

  /// False if none has come.
  bool take_call(transport::Connection& connection) {
    std::optional<Caller> caller;
    try {
      std::optional<wire::Call> call = connection.poll_call();
      if (!call) return false;
      answer(caller.emplace(Caller{std::move(connection), std::move(*call)}));
    } catch (...) {
      const Error error =
          protocol::current_error(fmt::format("ps {}", site_.index), ErrorCategory::internal);
      if (caller && caller->connection.is_open())
        caller->connection.send_call(wire::Abort::of(error));
      if (is_stopped_) throw Error(error);
    }
    return true;
  }

  void answer(Caller& caller) {
    std::visit(
        store::Overloaded{
            [&](const wire::Enlist& enlist) {
              learn_cluster(enlist.cluster);
              jobs_.enlist(caller);
            },
            [&](const wire::Pass& /*pass*/) { jobs_.show_pass(caller); },
            [&](const wire::OpenJob& job) {
              learn_cluster(job.cluster);
              jobs_.open(caller);
            },
            [&](const wire::AskStatus& /*ask*/) { caller.connection.send_call(jobs_.status()); },
            [&](const wire::DropJob& drop) {
              jobs_.drop(drop.job);
              caller.connection.send_call(wire::Agreed{});
            },
            [&](const wire::StopServer& stop) {
              if (stop.failure) failure_ = stop.failure->error();
              is_stopped_ = true;
              jobs_.close_all(
                  {ErrorCategory::interrupted, "the servers were stopped"},
                  [&](const Error& delay) { caller.connection.send_call(wire::Abort::of(delay)); });
              caller.connection.send_call(wire::Agreed{});
            },
            [](const auto& /*other*/) { wire::malformed(); },
        },
        caller.call);
  }

  // No job has begun before this, so no other thread reads the site.
  void learn_cluster(const std::vector<std::string>& addresses) {
    if (!site_.cluster.empty()) return;
    require(site_.index < addresses.size(),
            fmt::format("this is ps {}, but the caller lists {}", site_.index, addresses.size()));
    std::vector<cluster::Address> all;
    all.reserve(addresses.size());
    for (const std::string& address : addresses) all.push_back(cluster::parse_address(address));
    site_.cluster = std::move(all);
  }

  // The job is done when the workers that the cluster lists have left. Some may be late, or never
  // come, and more may come than are listed, so it is never over at once.
  void watch_only_job(const std::optional<Error>& verdict, wire::Duration elapsed) {
    constexpr auto kShortestWait = 2s;
    if (site_.index == 0 && verdict && verdict->category() != ErrorCategory::peer_lost)
      return end_only_job(verdict);
    HostedJob* const job = jobs_.only_job();
    const HostedJob::News news = job != nullptr ? job->news() : HostedJob::News{};
    const bool is_in_use =
        site_.index == 0
            ? news.status.state == "starting" ||
                  std::ranges::any_of(news.status.workers,
                                      [](const auto& worker) { return worker.place.has_value(); })
            : job != nullptr;
    unused_ = is_in_use ? wire::Duration() : unused_ + elapsed;

    const bool have_all_left = news.leavers > 0 && news.status.workers.empty() &&
                               news.leavers >= job->job().settings.expected_workers;
    if (unused_ < (have_all_left
                       ? kShortestWait
                       : *site_.one_job_patience + (site_.index == 0 ? 0s : kShortestWait)))
      return;
    if (news.leavers > 0) return end_only_job(std::nullopt);
    end_only_job(Error(
        ErrorCategory::timeout,
        fmt::format("no worker has come for {:g} s", wire::in_seconds(*site_.one_job_patience))));
  }

  void end_only_job(const std::optional<Error>& failure) {
    is_stopped_ = true;
    jobs_.close_all({ErrorCategory::interrupted, "it is over"});
    for (std::size_t ps = 1; site_.index == 0 && ps < site_.cluster.size(); ++ps) {
      try {
        Line(switchboard_, site_.cluster[ps])
            .ask<wire::Agreed>(wire::StopServer{failure ? std::optional(wire::Abort::of(*failure))
                                                        : std::nullopt});
      } catch (const Error& gone) {
        print_error(gone);
      }
    }
    if (failure) throw Error(*failure);
  }

  Site site_;
  SignalCatcher signals_;
  transport::Doorbell bell_;
  std::mutex mutex_;  // For these two.
  bool is_open_ = true;
  std::list<transport::Connection> arrivals_;
  transport::Switchboard switchboard_;
  std::list<transport::Connection> greeted_;
  JobBook jobs_{site_, switchboard_};
  bool is_stopped_ = false;
  std::optional<Error> failure_;  // Of the one job, as ps 0 has told it.
  wire::Duration unused_{};
};

}  // namespace

void serve(Site site) {
  allow_all_open_files();
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));  // A file size limit then only fails a save.
  if (site.out) {
    site.out = absolute_path(site.out->string(), "out");
    std::error_code error;
    create_directories(*site.out, error);
    require(!error,
            fmt::format("cannot write checkpoints to {}: {}", site.out->string(), error.message()));
  }
  Host(std::move(site)).run();
}

wire::PsIndex own_index(const cluster::Address& listen,
                        const std::vector<cluster::Address>& cluster) {
  const auto first_label = [](const std::string& name) { return name.substr(0, name.find('.')); };
  const std::string own_name = first_label(transport::lone_world()->host_name());
  const std::array<std::function<bool(const std::string&)>, 3> tests{
      [&](const std::string& host) { return host == listen.host; },
      [&](const std::string& host) { return first_label(host) == own_name; }, transport::is_local};
  for (const auto& is_own_host : tests) {
    const auto is_own = [&](const cluster::Address& address) {
      return address.port == listen.port && is_own_host(address.host);
    };
    if (std::ranges::count_if(cluster, is_own) == 1)
      return static_cast<wire::PsIndex>(std::ranges::find_if(cluster, is_own) - cluster.begin());
  }
  throw Error(ErrorCategory::usage,
              fmt::format("cannot tell which address of --cluster is {} on this host. Give --index",
                          listen.text()));
}

Site site_of(const cluster::Membership& membership, const Options& options) {
  cluster::Address listen =
      membership.servers.at(membership.knows_all_servers ? membership.index.value() : 0);
  if (!transport::is_local(listen.host)) listen.host = "0.0.0.0";  // It is a service's name.
  return {listen,
          membership.knows_all_servers ? membership.servers : std::vector<cluster::Address>(),
          *membership.index,
          options.secret_file,
          options.out,
          options.memory_limit,
          settings_of(options).timeout(),
          !membership.knows_all_servers};
}

}  // namespace shardwell::runtime
