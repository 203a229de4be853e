// A colocated sync step over 25M parameters (push, Adam, pull), beside MPI_Allreduce of the same
// bytes and our Adam on every rank; and our all_reduce beside MPI's alone. Prints the milliseconds
// of the slowest rank.
//
// usage: colocated [ROUNDS]

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <string>
#include <vector>

#include "kernels/cpu/kernels.h"
#include "shardwell/mpi.h"
#include "shardwell/shardwell.h"
#include "store/optimizers.h"
#include "store/page_buffer.h"

namespace shardwell::bench {
namespace {

constexpr std::size_t kParameters = 25'000'000;

using Contender = std::pair<const char*, std::function<void()>>;

class AllReduceAndAdam {
 public:
  void step(std::span<float> gradient, std::span<float> weights) {
    const kernels::Source source{gradient.data(), 0.5F};
    MPI_Allreduce(MPI_IN_PLACE, gradient.data(), kParameters, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    kernels::apply(store::rule_for({Adam{}, {}}, 100, 100), {{&source, 1}},
                   {weights.data(), {mean_.as<float>().data(), square_.as<float>().data()}},
                   kParameters);
  }

 private:
  store::PageBuffer mean_{kParameters * sizeof(float)};
  store::PageBuffer square_{kParameters * sizeof(float)};
};

class Colocated {
 public:
  explicit Colocated(std::size_t count) : size_(kParameters / count), pulls_(count) {
    while (tensors_.size() < count) {
      tensors_.push_back(
          job_.worker().tensor(fmt::to_string(tensors_.size()), {size_}, {.optimizer = Adam{}}));
    }
    settle();
  }

  /// Without a gradient, the last one still lies in lent memory, as an all-reduce's lies where it
  /// is summed.
  void step(std::span<const float> gradient, std::span<float> weights) {
    Step step = job_.worker().step(1);
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      if (gradient.empty()) {
        static_cast<void>(step.gradient(tensors_[i]));
      } else {
        step.push(tensors_[i], gradient.subspan(i * size_, size_));
      }
    }
    if (!step.commit().accepted) throw Error(ErrorCategory::diverged, "a step was rejected");
    for (std::size_t i = 0; i < tensors_.size(); ++i)
      pulls_[i] = tensors_[i].pull_async(weights.subspan(i * size_, size_));
    for (Handle& pull : pulls_) pull.wait();
    settle();
  }

  void all_reduce(std::span<float> values) {
    job_.worker().all_reduce(values);
    settle();
  }

 private:
  /// A rank must serve until the others are done too, before it turns to something else.
  void settle() { job_.worker().barrier(); }

  Job job_{{.ps = Ps::colocated()}, communicator(MPI_COMM_WORLD)};
  std::size_t size_;
  std::vector<Tensor> tensors_;
  std::vector<Handle> pulls_;
};

void compare(int rank, std::size_t rounds) {
  const std::array memory{store::PageBuffer(4 * kParameters), store::PageBuffer(4 * kParameters)};
  const auto gradient = memory[0].as<float>();
  const auto weights = memory[1].as<float>();
  std::ranges::fill(gradient, 1e-3F);
  std::vector<float> zeros(kParameters);
  AllReduceAndAdam plain;
  Colocated whole(1);
  Colocated split(1000);
  const std::vector<Contender> contenders{
      {"MPI_Allreduce and Adam", [&] { plain.step(gradient, weights); }},
      {"1 tensor", [&] { whole.step(gradient, weights); }},
      {"1,000 tensors", [&] { split.step(gradient, weights); }},
      {"1 tensor, lent gradient", [&] { whole.step({}, weights); }},
      {"MPI_Allreduce",
       [&] {
         MPI_Allreduce(MPI_IN_PLACE, zeros.data(), kParameters, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
       }},
      {"all_reduce", [&] { whole.all_reduce(zeros); }}};

  // They take turns at every step, since a shared machine's speed changes within seconds.
  std::vector<std::vector<double>> seconds(contenders.size());
  for (std::size_t round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      MPI_Barrier(MPI_COMM_WORLD);
      const double start = MPI_Wtime();
      contenders[i].second();
      seconds[i].push_back(MPI_Wtime() - start);
    }
  }
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    MPI_Allreduce(MPI_IN_PLACE, seconds[i].data(), static_cast<int>(rounds), MPI_DOUBLE, MPI_MAX,
                  MPI_COMM_WORLD);
    std::ranges::sort(seconds[i]);
    if (rank == 0) fmt::print("{}: {:.1f}\n", contenders[i].first, 1e3 * seconds[i][rounds / 2]);
  }
}

}  // namespace
}  // namespace shardwell::bench

int main(int argc, char** argv) {
  int provided = 0;
  int rank = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  shardwell::bench::compare(rank, argc > 1 ? std::stoul(argv[1]) : 15);
  MPI_Finalize();
}
