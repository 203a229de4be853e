#include "train/trainer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <numeric>

#include "data/idx_folder.h"
#include "data/shuffle.h"
#include "shardwell/cpu.h"
#include "train/model.h"
#include "train/output_file.h"
#include "train/progress.h"
#include "train/report.h"
#include "train/staleness.h"

namespace shardwell::train {
namespace {

using Clock = std::chrono::steady_clock;

/// Positions [begin, end) in some order of samples.
struct Stretch {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;

  [[nodiscard]] std::uint64_t size() const { return end - begin; }
  [[nodiscard]] std::uint64_t batches(std::uint64_t batch) const {
    return (size() + batch - 1) / batch;
  }
  [[nodiscard]] Stretch batch(std::uint64_t index, std::uint64_t batch) const {
    return {begin + index * batch, std::min(end, begin + (index + 1) * batch)};
  }
  [[nodiscard]] Stretch share_of(const Worker& worker) const {
    const auto index = static_cast<std::uint64_t>(worker.index());
    const auto count = static_cast<std::uint64_t>(worker.count());
    return {begin + size() * index / count, begin + size() * (index + 1) / count};
  }
};

std::vector<std::size_t> widths_of(const Config& config, const data::IdxFolder& data) {
  std::vector<std::size_t> widths{data.features};
  widths.insert(widths.end(), config.hidden.begin(), config.hidden.end());
  widths.push_back(data.classes);
  return widths;
}

Schedule schedule_of(const Config& config, std::uint64_t steps_per_epoch) {
  Schedule schedule{.warmup_steps = config.warmup_steps};
  if (config.decay == Decay::step) {
    schedule.decay = StepDecay{config.decay_epochs * steps_per_epoch, config.decay_factor};
  } else if (config.decay == Decay::cosine) {
    const std::uint64_t steps = config.epochs * steps_per_epoch;
    schedule.decay = CosineDecay{steps - std::min(steps - 1, config.warmup_steps)};
  }
  return schedule;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

class Trainer {
 public:
  Trainer(Worker& worker, const Config& config)
      : worker_(worker),
        config_(config),
        progress_(worker.is_chief()),
        data_(data::read_idx_folder(config.data)),
        commits_(worker.mode() == Mode::async ? worker.count() : 1),
        batch_size_(config.batch.value_or(default_batch(commits_))),
        optimizer_(spread_over(config.optimizer, commits_)),
        order_(data_.train->rows(), config.seed),
        epoch_samples_(config.steps_per_epoch ? *config.steps_per_epoch * batch_size_
                                              : data_.train->rows()),
        steps_per_epoch_(Stretch{0, epoch_samples_}.batches(batch_size_)),
        model_(worker, widths_of(config, data_),
               {.optimizer = optimizer_, .schedule = schedule_of(config, steps_per_epoch_)}) {}

  void run() {
    Summary summary{.steps = config_.epochs * steps_per_epoch_,
                    .samples = config_.epochs * epoch_samples_,
                    .train_rows = data_.train->rows(),
                    .validation_rows = data_.validation ? data_.validation->rows() : 0};
    progress_.line(fmt::format("shardwell: {}", describe(worker_)));
    progress_.line(fmt::format("{} training and {} validation rows; mlp {} with {} parameters",
                               summary.train_rows, summary.validation_rows,
                               fmt::join(widths_of(config_, data_), "-"), model_.parameters()));

    std::vector<double> rates;
    for (std::uint64_t epoch = 0; epoch < config_.epochs; ++epoch)
      rates.push_back(run_epoch(epoch));
    summary.samples_per_second = median(rates);
    if (!worker_.is_chief()) return;

    if (!config_.out) return progress_.line("nothing was saved, because no --out was given");
    model_.pull();
    model_.save(*config_.out / "model.safetensors", data_.divisor);
    summary.shards = worker_.shards();
    write_summary(*config_.out / "summary.json", worker_, summary);
    progress_.line(fmt::format("results are in {}", config_.out->string()));
  }

 private:
  /// Returns the samples a second of all workers.
  double run_epoch(std::uint64_t epoch) {
    const std::string title = fmt::format("epoch {}/{}", epoch + 1, config_.epochs);
    Metrics& metrics = history_.emplace_back();
    worker_.barrier();
    const Clock::time_point start = Clock::now();
    add_metrics(metrics, "", train_epoch(epoch, title));
    const double rate = static_cast<double>(epoch_samples_) /
                        std::chrono::duration<double>(Clock::now() - start).count();
    if (data_.validation) add_metrics(metrics, "val_", validate());

    progress_.line(fmt::format("{}  {}  {:.0f} samples/s", title, describe(metrics), rate));
    if (worker_.is_chief() && config_.out) write_history(*config_.out / "history.json", history_);
    return rate;
  }

  // In sync mode the workers split each batch. In async mode each takes the next whole batch when
  // it is ready, so that a slow one does less.
  Tally train_epoch(std::uint64_t epoch, const std::string& title) {
    const Stretch samples{epoch * epoch_samples_, (epoch + 1) * epoch_samples_};
    const bool sync = worker_.mode() == Mode::sync;
    const Counter taken = worker_.counter(fmt::format("batches of epoch {}", epoch));
    Tally tally;
    for (std::uint64_t own = 0;; ++own) {
      const std::uint64_t index = sync ? own : static_cast<std::uint64_t>(taken.fetch_add());
      if (index >= steps_per_epoch_) return tally;
      const Stretch batch = samples.batch(index, batch_size_);
      train_step(sync ? batch.share_of(worker_) : batch, tally);
      progress_.bar(title, index + 1, steps_per_epoch_, tally.loss / tally.samples);
    }
  }

  void train_step(Stretch samples, Tally& tally) {
    rows_.resize(samples.size());
    for (std::size_t i = 0; i < rows_.size(); ++i) rows_[i] = order_.at(samples.begin + i);
    data_.train->gather(rows_, batch_);

    model_.pull();
    if (commits_ > 1 && is_predictable(optimizer_)) model_.forecast();
    Step step = worker_.step(batch_.size);
    const Tally own = model_.train(batch_, {config_.dropout, config_.seed, samples.begin}, step);
    if (!step.commit().accepted) return;
    tally.samples += own.samples;
    tally.loss += own.loss;
    tally.correct += own.correct;
  }

  Tally validate() {
    constexpr std::uint64_t kBatch = 256;
    const Stretch share = Stretch{0, data_.validation->rows()}.share_of(worker_);
    Tally tally;
    model_.pull();
    for (std::uint64_t index = 0; index < share.batches(kBatch); ++index) {
      const Stretch rows = share.batch(index, kBatch);
      rows_.resize(rows.size());
      std::iota(rows_.begin(), rows_.end(), rows.begin);
      data_.validation->gather(rows_, batch_);
      model_.evaluate(batch_, tally);
    }
    return tally;
  }

  void add_metrics(Metrics& metrics, const std::string& prefix, const Tally& own) {
    std::array sums{own.samples, own.loss, own.correct};
    worker_.all_reduce(sums);
    const auto [samples, loss, correct] = sums;
    metrics.emplace_back(prefix + "loss", loss / samples);
    metrics.emplace_back(prefix + "accuracy", correct / samples);
  }

  Worker& worker_;
  const Config& config_;
  Progress progress_;
  data::IdxFolder data_;
  int commits_;  // Under way at once.
  std::uint64_t batch_size_;
  Optimizer optimizer_;
  data::Shuffle order_;
  std::uint64_t epoch_samples_;
  std::uint64_t steps_per_epoch_;
  Model model_;
  std::vector<Metrics> history_;
  std::vector<std::uint64_t> rows_;
  data::Batch batch_;
};

}  // namespace

void train(Worker& worker, const Config& config) {
  if (worker.is_chief() && config.out) prepare_folder(*config.out);
  const FlushDenormals flush;
  Trainer(worker, config).run();
}

}  // namespace shardwell::train
