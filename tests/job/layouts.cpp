#include "tests/job/layouts.h"

#include "shardwell/mpi.h"

namespace shardwell::test {

std::vector<Layout> layouts() {
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  std::vector<Layout> all;
  for (int ps = 0; ps <= 3 && ps < ranks; ++ps) {
    const std::string name = ps == 0 ? "colocated" : "ps" + std::to_string(ps);
    const Ps choice = ps == 0 ? Ps::colocated() : Ps::dedicated(ps);
    if (uses_gpus) {
      for (const Transport path : {Transport::nccl, Transport::one_sided}) {
        all.push_back({name + (path == Transport::nccl ? "_nccl" : "_staged"),
                       {.ps = choice, .transport = path, .device = Device::cuda},
                       ranks - ps});
      }
      continue;
    }
    all.push_back({name + "_windows", {.ps = choice}, ranks - ps});
    if (ranks == 1) break;
    all.push_back(
        {name + "_two_sided", {.ps = choice, .transport = Transport::two_sided}, ranks - ps});
    all.push_back({name + "_full_windows", {.ps = choice, .window_bytes = 8192}, ranks - ps});
  }
  return all;
}

void run_job(const Options& options, const std::function<void(Worker&)>& body) {
  Job job(options, communicator(MPI_COMM_WORLD));
  if (job.is_worker()) body(job.worker());
  job.finish();
}

void InEveryLayout::job(Options options, const std::function<void(Worker&)>& body) {
  options.ps = GetParam().options.ps;
  options.transport = GetParam().options.transport;
  options.device = GetParam().options.device;
  options.window_bytes = GetParam().options.window_bytes;
  run_job(options, body);
}

}  // namespace shardwell::test
