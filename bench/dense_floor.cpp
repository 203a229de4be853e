// The dense job's compute floor: the samples a second of all ranks together, when each runs only
// the forward and backward passes, with no data loading, optimizer or communication.

#include <fmt/format.h>
#include <mpi.h>

#include <deque>

#include "bench/timing.h"
#include "shardwell/buffer.h"
#include "shardwell/cpu.h"
#include "train/mlp.h"
#include "train/objective.h"

int main(int argc, char** argv) {
  namespace train = shardwell::train;
  constexpr int kBatch = 128;
  MPI_Init(&argc, &argv);
  const shardwell::FlushDenormals flush;

  const std::vector widths{784, 256, 128, 100, 10};
  std::deque<train::Matrix> memory;
  const auto random = [&](int size) {
    return shardwell::Buffer<float>(memory.emplace_back(0.05F * train::Matrix::Random(1, size)))
        .span();
  };
  std::vector<train::Layer<const float>> layers;
  std::vector<train::Layer<float>> gradients;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    layers.push_back({random(widths[i] * widths[i - 1]), random(widths[i])});
    gradients.push_back({random(widths[i] * widths[i - 1]), random(widths[i])});
  }
  train::Mlp network;
  const train::Matrix inputs = train::Matrix::Random(kBatch, 784);
  shardwell::data::Batch batch;
  batch.size = kBatch;
  batch.labels.assign(kBatch, 3);
  std::vector<train::Outcome> outcomes;

  MPI_Barrier(MPI_COMM_WORLD);
  double rate = kBatch / shardwell::bench::seconds_per_call(234, [&] {
                  train::Objective().apply(network.forward(layers, inputs), batch, outcomes);
                  network.backward(layers, inputs, gradients);
                });
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Allreduce(MPI_IN_PLACE, &rate, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) fmt::print("{:.0f}\n", rate);
  MPI_Finalize();
}
