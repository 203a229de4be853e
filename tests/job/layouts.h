#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include "shardwell/shardwell.h"

// Every rank that mpirun starts runs every test, and each test runs whole jobs on all of them.

namespace shardwell::test {

/// One way to arrange this run's ranks.
struct Layout {
  std::string name;
  Options options;
  int workers = 0;

  friend std::ostream& operator<<(std::ostream& out, const Layout& layout) {
    return out << layout.name;
  }
};

/// Whether the workers have GPUs. Set before the tests are made.
inline bool uses_gpus = false;

/// 1, 2 and 3 dedicated ps ranks and colocated ones, as far as the ranks allow, on each transport.
[[nodiscard]] std::vector<Layout> layouts();

/// Runs a job on all ranks, `body` on its workers.
void run_job(const Options& options, const std::function<void(Worker&)>& body);

class InEveryLayout : public ::testing::TestWithParam<Layout> {
 protected:
  [[nodiscard]] static int workers() { return GetParam().workers; }

  /// The layout decides the ps ranks, the device and the transport, and `options` the rest.
  static void job(Options options, const std::function<void(Worker&)>& body);
  static void job(const std::function<void(Worker&)>& body) { job({}, body); }
};

// NOLINTBEGIN(*-macro-*)
#define SHARDWELL_LAYOUT_SUITE(Suite)                               \
  using Suite = InEveryLayout;                                      \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(layouts()), \
                           ::testing::PrintToStringParamName())
// NOLINTEND(*-macro-*)

[[nodiscard]] inline std::vector<float> pulled(const Tensor& tensor) {
  std::vector<float> values(tensor.size());
  tensor.pull(values);
  return values;
}

/// Commits a step whose gradient has `value` in every element.
inline StepResult commit_all(Worker& worker, const Tensor& tensor, float value,
                             std::size_t samples = 1) {
  Step step = worker.step(samples);
  step.push(tensor, std::vector(tensor.size(), value));
  return step.commit();
}

}  // namespace shardwell::test
