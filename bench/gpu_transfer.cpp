// A push and a pull of 1 GiB between a worker's GPU and a ps's, beside the same bytes there and
// back over raw NCCL. Run it on two ranks. Ours includes the check for NaN and an SGD update.

#include <fmt/format.h>
#include <nccl.h>

#include <stdexcept>

#include "bench/gpu.h"
#include "bench/timing.h"
#include "device/library.h"
#include "shardwell/mpi.h"
#include "shardwell/shardwell.h"

namespace shardwell::bench {
namespace {

constexpr int kWorkerRank = 1;
constexpr std::size_t kRoundTrips = 2;

struct RawNccl {
  device::SharedLibrary library{"NCCL", "libnccl.so.2", SHARDWELL_NCCL_FOLDER};
  SHARDWELL_IMPORT(ncclGetErrorString);
  SHARDWELL_IMPORT(ncclGetUniqueId);
  SHARDWELL_IMPORT(ncclCommInitRank);
  SHARDWELL_IMPORT(ncclCommAbort);
  SHARDWELL_IMPORT(ncclGroupStart);
  SHARDWELL_IMPORT(ncclGroupEnd);
  SHARDWELL_IMPORT(ncclSend);
  SHARDWELL_IMPORT(ncclRecv);

  void check(ncclResult_t result) const {
    if (result != ncclSuccess) throw std::runtime_error(ncclGetErrorString(result));
  }
};

double seconds_of_ours(const device::Stream& stream, std::size_t size) {
  Job job({.ps = Ps::dedicated(1), .transport = Transport::nccl, .device = Device::cuda},
          communicator(MPI_COMM_WORLD));
  double seconds = 0;
  if (job.is_worker()) {
    const Tensor tensor = job.worker().tensor("w", {size}, {.optimizer = Sgd{}});
    const float* filled =
        nullptr;  // A backward pass would write it; raw NCCL is not charged for one.
    seconds = seconds_per_call(kRoundTrips, [&] {
      Step step = job.worker().step(1);
      float* const gradient = step.cuda_gradient(tensor, stream.get()).data();
      if (std::exchange(filled, gradient) != gradient) stream.fill(gradient, 1, size);
      if (!step.commit().accepted) throw std::runtime_error("a step was rejected");
      static_cast<void>(tensor.cuda_view(stream.get()));
    });
  }
  job.finish();
  return seconds;
}

double seconds_of_nccl(const device::Stream& stream, std::size_t size, int rank) {
  const RawNccl nccl;
  ncclUniqueId id{};
  if (rank == 0) nccl.check(nccl.ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  ncclComm_t comm = nullptr;
  nccl.check(nccl.ncclCommInitRank(&comm, 2, id, rank));
  const device::Memory values = stream.gpu().allocate(size * sizeof(float));
  stream.fill(device::as<float>(values), 1, size);
  const double seconds = seconds_per_call(kRoundTrips, [&] {
    for (const int sender : {kWorkerRank, 1 - kWorkerRank}) {
      nccl.check(nccl.ncclGroupStart());
      nccl.check(
          rank == sender
              ? nccl.ncclSend(values.get(), size, ncclFloat32, 1 - rank, comm, stream.get())
              : nccl.ncclRecv(values.get(), size, ncclFloat32, 1 - rank, comm, stream.get()));
      nccl.check(nccl.ncclGroupEnd());
    }
    stream.synchronize();
  });
  MPI_Barrier(MPI_COMM_WORLD);
  nccl.check(nccl.ncclCommAbort(comm));
  return seconds;
}

void compare(int rank) {
  const std::vector<device::GpuInfo> gpus = device::find_gpus();
  device::Gpu gpu(gpus[static_cast<std::size_t>(rank) % gpus.size()].ordinal);
  gpu.driver().make_current();
  const device::Stream stream = gpu.make_stream();
  const std::size_t size = rehearses(gpu) ? kRehearsalElements : std::size_t{256} << 20U;
  const double ours = seconds_of_ours(stream, size);
  const double raw = seconds_of_nccl(stream, size, rank);
  if (rank != kWorkerRank) return;
  if (rehearses(gpu)) return fmt::print("figures: {{}}\n");
  const double gigabytes = 2 * static_cast<double>(size * sizeof(float)) / 1e9;
  fmt::print(R"(figures: {{"push and pull GB/s": {:.1f}, "raw NCCL GB/s": {:.1f}}})"
             "\n",
             gigabytes / ours, gigabytes / raw);
}

}  // namespace
}  // namespace shardwell::bench

int main(int argc, char** argv) {
  int provided = 0;
  int rank = 0;
  int ranks = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  try {
    if (ranks != 2) throw std::runtime_error("run this benchmark on 2 ranks");
    shardwell::bench::compare(rank);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
  MPI_Finalize();
}
