#pragma once

#include <cmath>
#include <cstdint>

// What the built-in models do with one sample, written once for CPUs and GPUs.

#if defined(__CUDACC__)
#define SHARDWELL_ANYWHERE __host__ __device__ inline
#else
#define SHARDWELL_ANYWHERE inline
#endif

namespace shardwell::kernels {

/// The finalizer of MurmurHash3.
SHARDWELL_ANYWHERE std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 33U)) * 0xFF51AFD7ED558CCDU;
  bits = (bits ^ (bits >> 33U)) * 0xC4CEB9FE1A85EC53U;
  return bits ^ (bits >> 33U);
}

/// Which units of a layer dropout keeps: a function of the seed, the layer and the sample.
class DropoutMask {
 public:
  static constexpr unsigned kDrawBits = 16;
  static constexpr unsigned kUnitsPerWord = 64 / kDrawBits;

  DropoutMask() = default;
  DropoutMask(double rate, std::uint64_t seed, std::uint64_t layer, std::uint64_t first_sample)
      : key_(scramble(scramble(seed) + layer + 1)),
        first_sample_(first_sample),
        threshold_(static_cast<std::uint32_t>(rate * (1U << kDrawBits))),
        kept_scale_(static_cast<float>(1 / (1 - rate))) {}

  [[nodiscard]] float kept_scale() const { return kept_scale_; }
  [[nodiscard]] SHARDWELL_ANYWHERE bool drops_any() const { return kept_scale_ != 1; }

  /// The random bits for `unit` and its neighbours in a row of the batch.
  [[nodiscard]] SHARDWELL_ANYWHERE std::uint64_t word(std::uint64_t row, std::uint64_t unit) const {
    return scramble(scramble(key_ + first_sample_ + row) + unit / kUnitsPerWord);
  }

  /// What the unit is multiplied by.
  [[nodiscard]] SHARDWELL_ANYWHERE float factor(std::uint64_t word, std::uint64_t unit) const {
    const std::uint64_t draw = (word >> (unit % kUnitsPerWord * kDrawBits)) % (1U << kDrawBits);
    return static_cast<float>(draw >= threshold_) * kept_scale_;
  }

 private:
  std::uint64_t key_ = 0;
  std::uint64_t first_sample_ = 0;
  std::uint32_t threshold_ = 0;
  float kept_scale_ = 1;
};

/// What became of one sample.
struct Outcome {
  float loss = 0;
  float weight = 1;
  float label = 0;
  float output = 0;  ///< A binary job's logit, the likeliest class, or a regression's value.
};

enum class Loss : std::uint8_t { softmax, logistic, squared };

// Each of these leaves the gradient of the sample's own loss in place of its outputs.

SHARDWELL_ANYWHERE void softmax_loss(float* logits, std::uint64_t classes, Outcome& outcome) {
  const auto label = static_cast<std::uint64_t>(outcome.label);
  std::uint64_t likeliest = 0;
  for (std::uint64_t i = 1; i < classes; ++i)
    likeliest = logits[i] > logits[likeliest] ? i : likeliest;
  const float highest = logits[likeliest];
  const float logit = logits[label] - highest;
  float total = 0;
  for (std::uint64_t i = 0; i < classes; ++i) total += logits[i] = std::exp(logits[i] - highest);
  for (std::uint64_t i = 0; i < classes; ++i) logits[i] /= total;
  logits[label] -= 1;
  outcome.loss = std::log(total) - logit;
  outcome.output = static_cast<float>(likeliest);
}

SHARDWELL_ANYWHERE void logistic_loss(float& logit, Outcome& outcome) {
  const float odds = std::exp(-std::abs(logit));  // Of the less likely class; never overflows.
  outcome.loss = (logit < 0 ? 0 : logit) - logit * outcome.label + std::log1p(odds);
  outcome.output = logit;
  logit = (logit > 0 ? 1 : odds) / (1 + odds) - outcome.label;
}

SHARDWELL_ANYWHERE void squared_loss(float& value, Outcome& outcome) {
  const float error = value - outcome.label;
  outcome.loss = error * error;
  outcome.output = value;
  value = 2 * error;
}

/// A batch's outputs, a row per sample, and an outcome for each that has its label and weight.
struct Scoring {
  Loss loss = Loss::softmax;
  float logit_offset = 0;  ///< Is added to the outputs of a logistic loss.
  float* outputs = nullptr;
  Outcome* outcomes = nullptr;
  std::uint64_t samples = 0;
  std::uint64_t width = 0;

  /// Completes the sample's outcome, and replaces its outputs with the gradient of the batch's mean
  /// weighted loss.
  SHARDWELL_ANYWHERE void score(std::uint64_t sample) const {
    float* const row = outputs + sample * width;
    Outcome& outcome = outcomes[sample];
    if (loss == Loss::softmax) softmax_loss(row, width, outcome);
    if (loss == Loss::logistic) logistic_loss(*row += logit_offset, outcome);
    if (loss == Loss::squared) squared_loss(*row, outcome);
    const float share = outcome.weight / static_cast<float>(samples);
    for (std::uint64_t i = 0; i < width; ++i) row[i] *= share;
  }
};

}  // namespace shardwell::kernels
