// A colocated sync step over 25M parameters (push, Adam, pull), beside MPI_Allreduce of the same
// bytes and our Adam on every rank. Prints the milliseconds of the slowest rank.

#include <fmt/format.h>

#include <array>
#include <vector>

#include "bench/timing.h"
#include "kernels/cpu/kernels.h"
#include "shardwell/mpi.h"
#include "shardwell/shardwell.h"
#include "store/optimizers.h"
#include "store/pages.h"

namespace shardwell::bench {
namespace {

constexpr std::size_t kParameters = 25'000'000;
constexpr std::size_t kCalls = 3;

double all_reduce_and_adam(std::span<float> gradient, std::span<float> weights) {
  const std::array slots{store::Pages(weights.size_bytes()), store::Pages(weights.size_bytes())};
  const kernels::Rule rule = store::rule_for({Adam{}, {}}, 100, 100);
  const kernels::Source source{gradient.data()};
  return seconds_per_call(kCalls, [&] {
    MPI_Allreduce(MPI_IN_PLACE, gradient.data(), kParameters, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    kernels::apply(rule, {{&source, 1}},
                   {weights.data(), {slots[0].as<float>().data(), slots[1].as<float>().data()}},
                   kParameters);
  });
}

/// Without `copies` the gradient lies in lent memory, as the all-reduce's lies where it is summed.
double colocated_step(std::span<float> gradient, std::span<float> weights, std::size_t count,
                      bool copies) {
  Job job({.ps = Ps::colocated()}, communicator(MPI_COMM_WORLD));
  const std::size_t size = kParameters / count;
  std::vector<Tensor> tensors;
  while (tensors.size() < count)
    tensors.push_back(
        job.worker().tensor(fmt::to_string(tensors.size()), {size}, {.optimizer = Adam{}}));
  std::vector<Handle> pulls(count);
  bool is_first = true;
  return seconds_per_call(kCalls, [&] {
    Step step = job.worker().step(1);
    for (std::size_t i = 0; i < count; ++i) {
      if (copies || is_first) {
        step.push(tensors[i], gradient.subspan(i * size, size));
      } else {
        static_cast<void>(step.gradient(tensors[i]));
      }
    }
    is_first = false;
    step.commit();
    for (std::size_t i = 0; i < count; ++i)
      pulls[i] = tensors[i].pull_async(weights.subspan(i * size, size));
    for (Handle& pull : pulls) pull.wait();
  });
}

}  // namespace
}  // namespace shardwell::bench

int main(int argc, char** argv) {
  namespace bench = shardwell::bench;
  int provided = 0;
  int rank = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const std::array memory{shardwell::store::Pages(4 * bench::kParameters),
                          shardwell::store::Pages(4 * bench::kParameters)};
  const auto gradient = memory[0].as<float>();
  const auto weights = memory[1].as<float>();
  const auto tell = [&](const char* name, double seconds) {
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0) fmt::print("{}: {:.1f}\n", name, 1e3 * seconds);
    std::ranges::fill(gradient, 1e-3F);
  };
  std::ranges::fill(gradient, 1e-3F);
  tell("MPI_Allreduce and Adam", bench::all_reduce_and_adam(gradient, weights));
  tell("1 tensor", bench::colocated_step(gradient, weights, 1, true));
  tell("1,000 tensors", bench::colocated_step(gradient, weights, 1000, true));
  tell("1 tensor, lent gradient", bench::colocated_step(gradient, weights, 1, false));
  MPI_Finalize();
}
