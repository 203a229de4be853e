#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <thread>

#include "transport/cores.h"
#include "transport/mpi/mpi_calls.h"
#include "transport/mpi/mpi_channel.h"
#include "transport/mpi/remote_window.h"
#include "transport/mpi/shared_window.h"
#include "transport/process_group.h"

namespace shardwell::transport {
namespace {

// An untouched window costs only addresses, but what other hosts can read may be pinned whole.
constexpr std::size_t kLocalWindowBytes = std::size_t{256} << 30U;
constexpr std::size_t kRemoteWindowBytes = std::size_t{256} << 20U;

/// MPICH's launcher kills the other ranks when one exits unfinalized, and mixes their signal into
/// the job's exit status. Only an abort gets the rank's own status through.
void pass_on_failure(int status, void* /*unused*/) {
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (status == 0 || finalized != 0) return;
  static_cast<void>(std::fflush(nullptr));
  std::this_thread::sleep_for(std::chrono::seconds(1));  // ps 0 releases its lease meanwhile.
  MPI_Abort(MPI_COMM_WORLD, status);
}

/// Starts MPI unless the program has. Returns whether it did.
bool start_mpi(Transport transport) {
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (finalized != 0) {
    throw Error(ErrorCategory::usage,
                "MPI has been finalized, and cannot start again. A program that runs several jobs "
                "must call MPI_Init and MPI_Finalize itself");
  }
  if (mpi_is_started()) {
    int level = MPI_THREAD_SINGLE;
    int is_main = 0;
    MPI_Query_thread(&level);
    MPI_Is_thread_main(&is_main);
    if (level >= MPI_THREAD_SERIALIZED || is_main != 0) return false;
    throw Error(ErrorCategory::usage,
                "below MPI_THREAD_SERIALIZED only the thread that started MPI may make a job");
  }
#if defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION < 5
  // Debian switches off pt2pt, the one component that has windows over TCP. It is no faster than
  // send and receive, so only a job that insists on windows gets it back.
  if (transport == Transport::one_sided) {
    setenv("OMPI_MCA_osc", "sm,rdma,pt2pt", 0);  // NOLINT(concurrency-mt-unsafe): before threads.
  }
#else
  static_cast<void>(transport);
#endif
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing changes the environment by now.
  const bool aborts_at_exit = std::getenv("MPI_LOCALNRANKS") != nullptr;
  // One lock guards all our calls but that abort, and pt2pt refuses MPI_THREAD_MULTIPLE.
  const int level = aborts_at_exit ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED;
  int provided = 0;
  check(MPI_Init_thread(nullptr, nullptr, level, &provided), "MPI_Init_thread");
  if (aborts_at_exit) on_exit(pass_on_failure, nullptr);
  return true;
}

class MpiProcessGroup final : public ProcessGroup {
 public:
  MpiProcessGroup(std::optional<Communicator> communicator, Transport transport)
      : owns_mpi_(start_mpi(transport)) {
    MPI_Comm given = communicator
                         ? MPI_Comm_f2c(static_cast<MPI_Fint>(communicator->fortran_handle))
                         : MPI_COMM_WORLD;
    if (given == MPI_COMM_NULL) {
      throw Error(ErrorCategory::usage, "a job cannot be made of MPI_COMM_NULL");
    }
    check(MPI_Comm_dup(given, &comm_), "MPI_Comm_dup");
    check(MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
    look_around();
  }

  [[nodiscard]] wire::Rank rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }
  [[nodiscard]] std::uint32_t host() const override { return neighbours_.front(); }

  [[nodiscard]] std::string host_name() const override {
    std::array<char, MPI_MAX_PROCESSOR_NAME> name{};
    int length = 0;
    check(MPI_Get_processor_name(name.data(), &length), "MPI_Get_processor_name");
    return {name.data(), static_cast<std::size_t>(length)};
  }

  [[nodiscard]] bool allows_background_calls() const override {
    int level = MPI_THREAD_SINGLE;
    check(MPI_Query_thread(&level), "MPI_Query_thread");
    return level >= (owns_mpi_ ? MPI_THREAD_SERIALIZED : MPI_THREAD_MULTIPLE);
  }

  [[nodiscard]] std::vector<wire::Bytes> all_gather(const wire::Bytes& own) override {
    const auto count = static_cast<int>(own.size());
    std::vector<int> counts(static_cast<std::size_t>(size_));
    check(MPI_Allgather(&count, 1, MPI_INT, counts.data(), 1, MPI_INT, comm_), "MPI_Allgather");
    std::vector<int> starts(counts.size());
    std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), 0);
    wire::Bytes all(static_cast<std::size_t>(starts.back()) +
                    static_cast<std::size_t>(counts.back()));
    check(MPI_Allgatherv(own.data(), count, MPI_BYTE, all.data(), counts.data(), starts.data(),
                         MPI_BYTE, comm_),
          "MPI_Allgatherv");

    std::vector<wire::Bytes> parts;
    parts.reserve(counts.size());
    for (std::size_t rank = 0; rank < counts.size(); ++rank) {
      parts.emplace_back(all.begin() + starts[rank], all.begin() + starts[rank] + counts[rank]);
    }
    return parts;
  }

  void set_aside(bool is_evaluator) override {
    whole_ = comm_;
    check(MPI_Comm_split(whole_, static_cast<int>(is_evaluator), 0, &comm_), "MPI_Comm_split");
    check(MPI_Comm_free(&host_), "MPI_Comm_free");
    look_around();
  }

  [[nodiscard]] bool is_any_busy(bool own, const std::stop_token& stop) override {
    if (whole_ == MPI_COMM_NULL) return false;
    busy_ = std::make_unique<int>(static_cast<int>(own));
    MPI_Request round = MPI_REQUEST_NULL;
    check(MPI_Iallreduce(MPI_IN_PLACE, busy_.get(), 1, MPI_INT, MPI_MAX, whole_, &round),
          "MPI_Iallreduce");
    while (!is_complete(round)) {
      if (stop.stop_requested()) {
        static_cast<void>(busy_.release());  // A collective cannot be cancelled, and may yet write.
        return false;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    if (*busy_ == 0) check(MPI_Comm_free(&whole_), "MPI_Comm_free");
    return *busy_ != 0;
  }

  [[nodiscard]] Routes connect(const wire::Roster& roster, Transport transport,
                               std::optional<std::size_t> window_bytes) override {
    Routes routes{
        .name = "in-process", .self = rank_, .peers = std::vector<Routes::Peer>(roster.size())};
    if (size_ == 1) return routes;

    if (transport != Transport::two_sided) open_windows(transport, window_bytes);
    routes.name = !shared_ ? "two-sided" : (is_one_host() || remote_) ? "one-sided" : "mixed";
    routes.rma = remote_.get();
    routes.rma_bytes = window_bytes.value_or(kRemoteWindowBytes);
    share_cores(*this, roster, neighbours_, routes);
    routes.calls_mpi = !shared_ || !is_one_host();
    if (routes.calls_mpi) {
      routes.channels.push_back(std::make_unique<MpiChannel>(comm_));
      for (auto& peer : routes.peers) peer.channel = routes.channels.back().get();
    }
    if (shared_) shared_->segments().connect(roster, neighbours_, routes);
    return routes;
  }

  bool advance_program() override {
    if (owns_mpi_) return false;
    int found = 0;
    check(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm_, &found, MPI_STATUS_IGNORE), "MPI_Iprobe");
    return true;
  }

  void close() override {
    while (is_any_busy(false, {})) {
    }
    // Sleep here, since the calls below would spin until the last rank came.
    MPI_Request barrier = MPI_REQUEST_NULL;
    check(MPI_Ibarrier(comm_, &barrier), "MPI_Ibarrier");
    while (!is_complete(barrier)) std::this_thread::sleep_for(std::chrono::microseconds(500));
    if (remote_) remote_->close();
    if (shared_) shared_->close();
    check(MPI_Comm_free(&host_), "MPI_Comm_free");
    check(MPI_Comm_free(&comm_), "MPI_Comm_free");
    if (owns_mpi_) MPI_Finalize();
  }

 private:
  void look_around() {
    check(MPI_Comm_split_type(comm_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host_),
          "MPI_Comm_split_type");
    rank_ = static_cast<wire::Rank>(rank_in(comm_));
    size_ = size_of(comm_);
    neighbours_.resize(static_cast<std::size_t>(size_of(host_)));
    check(MPI_Allgather(&rank_, 1, MPI_UINT32_T, neighbours_.data(), 1, MPI_UINT32_T, host_),
          "MPI_Allgather");
  }

  [[nodiscard]] bool is_one_host() const { return std::ssize(neighbours_) == size_; }
  [[nodiscard]] std::size_t local_rank() const { return static_cast<std::size_t>(rank_in(host_)); }

  void open_windows(Transport transport, std::optional<std::size_t> window_bytes) {
    const auto go_without = [&](std::string_view what, std::string_view cure) {
      if (transport == Transport::one_sided) {
        throw Error(ErrorCategory::usage,
                    fmt::format("the one-sided transport was asked for, but {}. {}, or let the "
                                "transport be auto",
                                what, cure));
      }
      if (rank_ == 0) print_line(fmt::format("{}; using send and receive there", what));
    };
    shared_ = SharedWindow::create(comm_, host_, window_bytes.value_or(kLocalWindowBytes));
    if (!shared_)
      return go_without("MPI cannot make shared windows on the job's hosts",
                        "Enlarge /dev/shm or, if OMPI_MCA_osc is set, add sm to it");
    if (is_one_host()) return;
    const std::span<std::byte> arena = shared_->segments().arena(local_rank());
    remote_ = RemoteWindow::create(
        comm_, arena.first(std::min(arena.size(), window_bytes.value_or(kRemoteWindowBytes))));
    if (!remote_) {
      go_without("MPI cannot make a window between hosts",
                 "Enable a component that can (Open MPI: OMPI_MCA_osc)");
    }
  }

  bool owns_mpi_;
  MPI_Comm comm_ = MPI_COMM_NULL;
  MPI_Comm whole_ = MPI_COMM_NULL;  // With the evaluators, while any is busy.
  std::unique_ptr<int> busy_;
  MPI_Comm host_ = MPI_COMM_NULL;
  wire::Rank rank_ = 0;
  int size_ = 0;
  std::vector<wire::Rank> neighbours_;  // The ranks of this host, by their rank within it.
  std::unique_ptr<SharedWindow> shared_;
  std::unique_ptr<RemoteWindow> remote_;
};

}  // namespace

std::unique_ptr<ProcessGroup> mpi_process_group(std::optional<Communicator> communicator,
                                                Transport transport) {
  return std::make_unique<MpiProcessGroup>(communicator, transport);
}

bool mpi_is_open_mpi() {
#ifdef OPEN_MPI
  return true;
#else
  return false;
#endif
}

bool mpi_is_started() {
  int started = 0;
  MPI_Initialized(&started);
  return started != 0;
}

}  // namespace shardwell::transport
