// A job's compute floor: the samples a second of all ranks together, when each runs only the
// forward and backward passes. Loading a batch is not timed, and there is no optimizer or
// communication.
//
// usage: floor dense|sparse [updating]
// Updating, it adds what no sync trainer can avoid: each rank waits for the slowest after its
// batch, updates its share of the parameters in its own memory, and waits again.

#include <fmt/format.h>
#include <mpi.h>

#include <chrono>
#include <deque>
#include <numeric>

#include "bench/sparse_job.h"
#include "data/formats/idx_folder.h"
#include "kernels/cpu/kernels.h"
#include "shardwell/buffer.h"
#include "shardwell/cpu.h"
#include "store/optimizers.h"
#include "store/page_buffer.h"
#include "store/table/keys.h"
#include "train/model/cpu/mlp.h"
#include "train/model/loss_function.h"

namespace shardwell::bench {
namespace {

/// An MLP with random weights.
class Passes {
 public:
  explicit Passes(const std::vector<int>& widths) {
    for (std::size_t i = 1; i < widths.size(); ++i) {
      const Parameter& weight = parameters_.emplace_back(widths[i] * widths[i - 1]);
      const Parameter& bias = parameters_.emplace_back(widths[i]);
      layers_.push_back({weight.values(), bias.values()});
      gradients_.push_back({parameters_.end()[-2].gradient(), parameters_.back().gradient()});
    }
  }

  train::Matrix& forward(const train::ConstMatrixView& inputs) {
    return network_.forward(layers_, inputs);
  }
  void backward(const train::ConstMatrixView& inputs) {
    network_.backward(layers_, inputs, gradients_);
  }
  void input_gradient(train::Matrix& out) const { network_.input_gradient(layers_, out); }

  /// To one in `shares` of each parameter's elements.
  void apply_adam(std::uint64_t step, std::size_t shares = 1) {
    for (Parameter& each : parameters_) {
      const kernels::Source source{each.gradient().data()};
      kernels::apply(store::rule_for({Adam{}, {}}, step, step), {{&source, 1}},
                     {each.weights.data(), {each.state.row(0).data(), each.state.row(1).data()}},
                     each.values().size() / shares);
    }
  }

 private:
  struct Parameter {
    explicit Parameter(int size)
        : weights(0.05F * train::Matrix::Random(1, size)),
          slope(1, size),
          state(train::Matrix::Zero(2, size)) {}

    [[nodiscard]] std::span<const float> values() const {
      return Buffer<const float>(weights).span();
    }
    [[nodiscard]] std::span<float> gradient() { return Buffer<float>(slope).span(); }

    train::Matrix weights;
    train::Matrix slope;
    train::Matrix state;
  };

  std::deque<Parameter> parameters_;
  std::vector<train::Layer<const float>> layers_;
  std::vector<train::Layer<float>> gradients_;
  train::Mlp network_;
};

void wait_for_slowest() { MPI_Barrier(MPI_COMM_WORLD); }

/// Calls of `passes` a second, in the median of five epochs of so many.
template <class Load, class Run>
double steps_per_second(int steps, Load load, Run passes) {
  std::vector<std::chrono::duration<double>> epochs(5);
  wait_for_slowest();
  for (auto& epoch : epochs) {
    for (int step = 0; step < steps; ++step) {
      load();
      const auto start = std::chrono::steady_clock::now();
      passes();
      epoch += std::chrono::steady_clock::now() - start;
    }
  }
  std::ranges::sort(epochs);
  return steps / epochs[2].count();
}

/// The same with `update`. All ranks start a step together, so that loading is not timed.
template <class Load, class Run, class Update>
double steps_per_second(int steps, Load load, Run passes, Update update) {
  const auto load_together = [&] {
    load();
    wait_for_slowest();
  };
  return steps_per_second(steps, load_together, [&] {
    passes();
    wait_for_slowest();
    update();
    wait_for_slowest();
  });
}

double dense_rate(bool updates, std::size_t ranks) {
  constexpr std::size_t kImages = 128;
  constexpr int kSteps = 234;
  const auto images = data::read_idx_folder("/usr/share/datasets/fashion-mnist").train;
  Passes network({784, 256, 128, 100, 10});
  std::vector<std::uint64_t> rows(kImages);
  data::Batch batch;
  std::vector<train::Outcome> outcomes;
  const auto load = [&] {
    std::iota(rows.begin(), rows.end(), (rows.back() + 1) % (images->rows() - kImages));
    images->gather(rows, batch);
  };
  const auto passes = [&] {
    const auto inputs = train::as_matrix(std::span<const float>(batch.features), kImages);
    train::LossFunction().apply(network.forward(inputs), batch, outcomes);
    network.backward(inputs);
  };
  // Training switches units off, which makes the passes faster.
  std::uint64_t step = 0;
  while (step < std::uint64_t{2} * kSteps) {
    load();
    passes();
    network.apply_adam(++step);
  }
  if (!updates) return kImages * steps_per_second(kSteps, load, passes);
  return kImages *
         steps_per_second(kSteps, load, passes, [&] { network.apply_adam(++step, ranks); });
}

/// A table as a plain array that the ids index. Sorting a batch's ids counts as loading.
class PlainRows {
 public:
  PlainRows() {
    std::mt19937_64 random(0);
    ids_ = draw_ids(random);
    std::ranges::fill(table_.as<float>(), 0.1F);
  }

  void load() {
    first_ = (first_ + kBatch) % kSamples;
    groups_.assign(std::span(ids_).subspan(first_ * kFields, kBatch * kFields));
    sources_.clear();
    updates_.clear();
    for (const std::uint64_t id : groups_.keys()) {
      float* const row = &table_.as<float>()[id * 2 * kWidth];
      updates_.push_back({row, &distinct_[sources_.size() * kWidth]});
      sources_.push_back(row);
    }
  }

  void pull(train::Matrix& rows) {
    kernels::gather_rows(sources_, kWidth, distinct_.data());
    kernels::pick_rows(distinct_.data(), groups_.groups(), kWidth, rows.data());
  }

  void push(const train::Matrix& rows) {
    std::fill_n(distinct_.begin(), sources_.size() * kWidth, 0.0F);
    kernels::add_rows({rows.data()}, groups_.groups(), kWidth, distinct_.data());
  }

  void update() const {
    kernels::apply_rows(store::rule_for({kOptimizer, {}}, 1, 1), false, 1, 1, updates_, kWidth);
  }

 private:
  std::vector<std::uint64_t> ids_;
  std::size_t first_ = 0;
  store::PageBuffer table_{kRows * 2 * kWidth * sizeof(float)};
  store::UniqueKeys groups_;
  std::vector<const float*> sources_;
  std::vector<kernels::RowUpdate> updates_;
  data::Floats distinct_ = data::Floats(kBatch * kFields * kWidth);
};

double sparse_rate(bool updates) {
  constexpr int kSteps = 100;
  Passes network({kFields * kWidth, kHidden, 1});
  const train::Matrix pulled = train::Matrix::Random(kBatch, kFields * kWidth);
  train::Matrix rows = pulled;
  const auto passes = [&] {
    train::Matrix& logits = network.forward(rows);
    logits = 1 / (1 + (-logits.array()).exp()) / kBatch;
    network.backward(rows);
    network.input_gradient(rows);
  };
  const auto load = [&] { rows = pulled; };
  if (!updates) return kBatch * steps_per_second(kSteps, load, passes);

  PlainRows table;
  const auto with_rows = [&] {
    table.pull(rows);
    passes();
    table.push(rows);
  };
  return kBatch * steps_per_second(
                      kSteps, [&] { table.load(); }, with_rows, [&] { table.update(); });
}

}  // namespace
}  // namespace shardwell::bench

int main(int argc, char** argv) try {
  namespace bench = shardwell::bench;
  const std::vector<std::string_view> words(argv + 1, argv + argc);
  const bool is_dense = words.at(0) == "dense";
  const bool updates = words.back() == "updating";
  MPI_Init(nullptr, nullptr);
  const shardwell::FlushDenormals flush;
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  double rate = is_dense ? bench::dense_rate(updates, static_cast<std::size_t>(ranks))
                         : bench::sparse_rate(updates);
  MPI_Allreduce(MPI_IN_PLACE, &rate, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) fmt::print("{:.0f}\n", rate);
  MPI_Finalize();
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\nSee the top of bench/floor.cpp for the usage\n", error.what());
  return 2;
}
