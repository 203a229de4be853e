// The sparse job through the public API: 26 Zipf-distributed fields into one table with rows of 16
// floats, an MLP of 64 on top, Adagrad, and 1,024 samples per worker and step. The labels are
// noise. Prints the samples a second of all workers in the median of three epochs, or of
// as many as its argument says.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <random>

#include "bench/sparse_job.h"
#include "data/sampling/shuffle.h"
#include "shardwell/shardwell.h"
#include "train/model/cpu/mlp.h"

namespace shardwell::bench {
namespace {

class SparseJob {
 public:
  explicit SparseJob(Worker& worker)
      : worker_(worker),
        table_(worker.table("items", kWidth, {Normal{}, kOptimizer})),
        tensors_{worker.tensor("w1", {kFields * kWidth, kHidden}, {Glorot{}, kOptimizer}),
                 worker.tensor("b1", {kHidden}, {{}, kOptimizer}),
                 worker.tensor("w2", {kHidden, 1}, {Glorot{}, kOptimizer}),
                 worker.tensor("b2", {1}, {{}, kOptimizer})} {
    std::mt19937_64 random(0);
    all_ids_ = draw_ids(random);
    for (std::size_t i = 0; i < kSamples; ++i) labels_.push_back(static_cast<float>(random() % 2));
  }

  double run_epoch(std::size_t epoch) {
    const auto workers = static_cast<std::size_t>(worker_.count());
    const std::size_t steps = kSamples / kBatch / workers;
    worker_.barrier();
    const auto start = std::chrono::steady_clock::now();
    for (std::size_t step = 0; step < steps; ++step) {
      train(epoch * kSamples +
            (step * workers + static_cast<std::size_t>(worker_.index())) * kBatch);
    }
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    return static_cast<double>(steps * workers * kBatch) / seconds.count();
  }

 private:
  void train(std::size_t first) {
    std::array<std::size_t, kBatch> samples{};
    for (std::size_t i = 0; i < kBatch; ++i) samples.at(i) = order_.at(first + i);
    for (std::size_t i = 0; i < kBatch; ++i) {
      const std::size_t sample = samples.at(i);
      const std::uint64_t* const soon = &all_ids_[samples.at((i + 6) % kBatch) * kFields];
      for (const std::size_t at : {0U, 8U, 16U, 25U}) __builtin_prefetch(soon + at);
      std::copy_n(&all_ids_[sample * kFields], kFields, &ids_[i * kFields]);
      targets_(static_cast<Eigen::Index>(i)) = labels_[sample];
    }
    table_.pull(ids_, rows_);
    const std::array<train::Layer<const float>, 2> layers{
        {{tensors_[0].view(), tensors_[1].view()}, {tensors_[2].view(), tensors_[3].view()}}};
    train::Matrix& logits = network_.forward(layers, rows_);
    logits = (1 / (1 + (-logits.array()).exp()) - targets_.array()) / kBatch;

    Step step = worker_.step(kBatch);
    const std::array<train::Layer<float>, 2> gradients{
        {{step.gradient(tensors_[0]), step.gradient(tensors_[1])},
         {step.gradient(tensors_[2]), step.gradient(tensors_[3])}}};
    network_.backward(layers, rows_, gradients);
    network_.input_gradient(layers, rows_);
    step.push(table_, ids_, rows_);
    if (!step.commit().accepted) throw Error(ErrorCategory::diverged, "a step was rejected");
  }

  Worker& worker_;
  Table table_;
  std::array<Tensor, 4> tensors_;
  std::vector<std::uint64_t> all_ids_;
  std::vector<float> labels_;
  data::Permutation order_{kSamples, 0};
  std::vector<std::uint64_t> ids_ = std::vector<std::uint64_t>(kBatch * kFields);
  train::Matrix targets_{kBatch, 1};
  train::Matrix rows_{kBatch, kFields* kWidth};
  train::Mlp network_;
};

}  // namespace
}  // namespace shardwell::bench

int main(int argc, char** argv) {
  const std::size_t epochs = argc > 1 ? std::stoul(argv[1]) : 3;
  return shardwell::run({}, [&](shardwell::Worker& worker) {
    const shardwell::FlushDenormals flush;
    shardwell::bench::SparseJob job(worker);
    std::vector<double> rates(epochs);
    for (std::size_t epoch = 0; epoch < epochs; ++epoch) rates[epoch] = job.run_epoch(epoch);
    if (!worker.is_chief()) return;
    fmt::print("epochs {:.0f}\n", fmt::join(rates, " "));
    std::ranges::sort(rates);
    fmt::print("{:.0f}\n", rates.at(epochs / 2));
  });
}
