// One push and one pull between a worker and a ps, beside the same bytes over raw MPI. Run it on
// two ranks. Ours includes the check for NaN and an SGD update; raw MPI only moves the bytes. The
// argument two-sided leaves the windows out.

#include <fmt/format.h>

#include <cmath>
#include <string_view>
#include <vector>

#include "bench/timing.h"
#include "shardwell/mpi.h"
#include "shardwell/shardwell.h"

namespace shardwell::bench {
namespace {

constexpr int kPs = 0;
constexpr int kWorker = 1;

std::size_t calls_for(int floats) {
  return std::clamp<std::size_t>(20'000'000 / static_cast<std::size_t>(floats), 3, 5000);
}

double push_and_pull(int floats, Transport transport) {
  Job job({.transport = transport}, communicator(MPI_COMM_WORLD));
  double seconds = 0;
  if (job.is_worker()) {
    const Tensor tensor = job.worker().tensor("w", {floats}, {.optimizer = Sgd{}});
    const std::vector<float> gradient(tensor.size(), 1);
    std::vector<float> values(tensor.size());
    seconds = seconds_per_call(calls_for(floats), [&] {
      Step step = job.worker().step(1);
      step.push(tensor, gradient);
      step.commit();
      tensor.pull(values);
    });
  }
  job.finish();
  return seconds;
}

double send_and_reply(int floats, int rank) {
  std::vector<float> out(static_cast<std::size_t>(floats), 1);
  std::vector<float> in(out.size());
  return seconds_per_call(calls_for(floats), [&] {
    if (rank == kWorker) MPI_Send(out.data(), floats, MPI_FLOAT, kPs, 0, MPI_COMM_WORLD);
    MPI_Recv(in.data(), floats, MPI_FLOAT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == kPs) MPI_Send(out.data(), floats, MPI_FLOAT, kWorker, 0, MPI_COMM_WORLD);
  });
}

double put_and_get(int floats, int rank) {
  std::vector<float> out(static_cast<std::size_t>(floats), 1);
  std::vector<float> in(out.size());
  void* base = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate(MPI_Aint{4} * floats, 4, MPI_INFO_NULL, MPI_COMM_WORLD,
                   static_cast<void*>(&base), &window);
  MPI_Win_lock_all(0, window);
  const double seconds = seconds_per_call(rank == kWorker ? calls_for(floats) : 1, [&] {
    if (rank != kWorker) return;
    MPI_Put(out.data(), floats, MPI_FLOAT, kPs, 0, floats, MPI_FLOAT, window);
    MPI_Win_flush(kPs, window);
    MPI_Get(in.data(), floats, MPI_FLOAT, kPs, 0, floats, MPI_FLOAT, window);
    MPI_Win_flush(kPs, window);
  });
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
  return seconds;
}

void print_table(int rank, bool has_windows) {
  if (rank == kWorker) {
    fmt::print("microseconds\n{:>10} {:>12} {:>12} {:>12} {:>14}\n", "bytes", "one-sided",
               "MPI Put+Get", "two-sided", "MPI send+reply");
  }
  for (const int floats : {16, 1 << 10, 1 << 18, 1 << 24}) {
    const double one_sided = has_windows ? push_and_pull(floats, Transport::one_sided) : NAN;
    const double window = has_windows ? put_and_get(floats, rank) : NAN;
    const double two_sided = push_and_pull(floats, Transport::two_sided);
    const double messages = send_and_reply(floats, rank);
    if (rank != kWorker) continue;
    fmt::print("{:>10} {:>12.1f} {:>12.1f} {:>12.1f} {:>14.1f}\n", 4 * floats, 1e6 * one_sided,
               1e6 * window, 1e6 * two_sided, 1e6 * messages);
  }
}

}  // namespace
}  // namespace shardwell::bench

int main(int argc, char** argv) {
  int provided = 0;
  int rank = 0;
  int ranks = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks == 2) {
    shardwell::bench::print_table(rank, argc < 2 || std::string_view(argv[1]) != "two-sided");
  } else if (rank == 0) {
    fmt::print(stderr, "run this benchmark on 2 ranks\n");
  }
  MPI_Finalize();
  return ranks == 2 ? 0 : 2;
}
