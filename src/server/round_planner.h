#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "server/gpu_sweep.h"
#include "wire/port.h"

namespace shardwell::server {

/// Returns the bytes that one push takes in a ps's buffer, padded so that any load is aligned.
[[nodiscard]] inline std::uint64_t room_for(std::uint64_t elements, kernels::Format format) {
  return store::round_up(elements * kernels::bytes_of(format), 256);
}

/// Batches waiting steps and reads into an NCCL round, and announces it. It runs on ps 0.
class RoundPlanner {
 public:
  RoundPlanner(const wire::Context& context, Variables& variables)
      : context_(context), variables_(variables) {}

  void add(const wire::Round::Read& read) { reads_.push_back(read); }

  /// Announces a round of these aggregations and the queued reads. Returns false if there are none.
  bool announce(const std::map<std::uint64_t, GpuSweep>& sweeps);

 private:
  /// What all of a round's steps bring to one variable.
  struct Load {
    std::uint64_t bytes_per_element = 0;
    std::uint64_t parts = 0;
    bool is_collective = false;
  };

  [[nodiscard]] bool is_collective(const Input& input) const;
  void deal(wire::VariableId variable, const Load& load, std::vector<wire::Round::Wave>& waves);

  wire::Context context_;
  Variables& variables_;
  std::vector<wire::Round::Read> reads_;
  std::uint64_t room_ = 0;  // The bytes left in the last wave.
};

}  // namespace shardwell::server
