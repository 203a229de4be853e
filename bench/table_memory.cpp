// Fills a table with rows of 16 floats under Adagrad, 50,000 new ids a step, and prints how the
// ps's peak memory grew for each row, and the slowest step beside the median. Run it on two ranks.
// usage: table_memory [MILLIONS OF ROWS [STORAGE]]. With a STORAGE, Adagrad is row-wise.

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <string>
#include <vector>

#include "shardwell/shardwell.h"

namespace {

double peak_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return 1024 * static_cast<double>(usage.ru_maxrss);
}

}  // namespace

int main(int argc, char** argv) {
  namespace sw = shardwell;
  constexpr std::size_t kWidth = 16;
  constexpr std::size_t kBatch = 50'000;
  const std::size_t rows = 1'000'000 * (argc > 1 ? std::stoul(argv[1]) : 50);
  sw::TableOptions options{.optimizer = sw::Adagrad{}};
  if (argc > 2)
    options = {.optimizer = sw::RowwiseAdagrad{}, .storage = sw::parse_storage(argv[2])};

  sw::Job job;
  const double before = peak_bytes();
  if (job.is_worker()) {
    const sw::Table table = job.worker().table("rows", kWidth, options);
    std::vector<std::uint64_t> ids(kBatch);
    const std::vector<float> gradients(kBatch * kWidth, 1);
    std::vector<std::chrono::duration<double, std::milli>> times;
    for (std::size_t first = 0; first < rows; first += kBatch) {
      std::iota(ids.begin(), ids.end(), first);
      const auto start = std::chrono::steady_clock::now();
      sw::Step step = job.worker().step(1);
      step.push(table, ids, gradients);
      step.commit();
      times.emplace_back(std::chrono::steady_clock::now() - start);
    }
    std::ranges::sort(times);
    fmt::print("{} rows; median step {:.1f} ms, slowest {:.1f} ms\n", table.size(),
               times[times.size() / 2].count(), times.back().count());
  }
  job.finish();
  if (job.role() == sw::Role::worker) return 0;

  fmt::print("{:.1f} bytes a row\n", (peak_bytes() - before) / static_cast<double>(rows));
}
