// The share of a core that a ps uses while its workers, after one step, compute for five seconds.
// usage: idle [auto|one-sided|two-sided]

#include <fmt/format.h>

#include <chrono>
#include <ctime>
#include <thread>

#include "shardwell/shardwell.h"

int main(int argc, char** argv) {
  namespace sw = shardwell;
  using namespace std::chrono_literals;
  sw::Job job({.transport = sw::parse_transport(argc > 1 ? argv[1] : "auto")});
  if (job.is_worker()) {
    job.worker().step(1).commit();
    std::this_thread::sleep_for(5s);
    job.finish();
    return 0;
  }
  const std::clock_t used = std::clock();
  const auto start = std::chrono::steady_clock::now();
  job.finish();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  fmt::print("{:.2f}% of a core\n",
             100 * static_cast<double>(std::clock() - used) / CLOCKS_PER_SEC / elapsed.count());
}
