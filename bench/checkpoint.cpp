// What a save of 2 GB costs training. Before each later save of a table, 1% of its rows change.
// Run on 2 ranks:
//   checkpoint FOLDER tensor|table snapshot|blocking

#include <fmt/format.h>
#include <mpi.h>
#include <sys/resource.h>

#include <cstring>
#include <filesystem>
#include <numeric>
#include <set>
#include <thread>
#include <vector>

#include "bench/timing.h"
#include "shardwell/shardwell.h"

namespace {

namespace sw = shardwell;
using Clock = std::chrono::steady_clock;

constexpr std::size_t kBytes = 2'000'000'000;
constexpr std::size_t kWidth = 32;

double seconds_of_memcpy(std::size_t bytes) {
  const std::vector<char> from(bytes, 1);
  std::vector<char> to(bytes, 2);
  return sw::bench::seconds_per_call(1, [&] {
    std::memcpy(to.data(), from.data(), bytes);
    asm volatile("" : : "r"(to.data()) : "memory");
  });
}

double peak_gigabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) * 1024 / 1e9;  // NOLINT(*-union-access)
}

std::uint64_t new_bytes_in(const std::filesystem::path& checkpoint,
                           std::set<std::filesystem::path>& known_layers) {
  std::uint64_t bytes = 0;
  for (const auto& file : std::filesystem::directory_iterator(checkpoint)) {
    const std::filesystem::path name = file.path().filename();
    if (!name.string().starts_with("rows-") || known_layers.insert(name).second)
      bytes += file.file_size();
  }
  return bytes;
}

/// Changes every hundredth row, and another hundredth for each `offset`.
void touch_some_rows(sw::Worker& worker, std::uint64_t offset) {
  const sw::Table table = worker.find_table("big").value();
  std::vector<std::uint64_t> ids(table.size() / 100);
  for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = 100 * i + offset;
  sw::Step step = worker.step(1);
  step.push(table, ids, std::vector<float>(ids.size() * kWidth, 1));
  step.commit();
}

/// Gives the ps 2 GB, optimizer state included, all of it touched.
void fill(sw::Worker& worker, bool is_table) {
  if (!is_table) {
    const sw::Tensor tensor = worker.tensor("big", {kBytes / 12}, {.optimizer = sw::Adam{}});
    sw::Step step = worker.step(1);
    std::ranges::fill(step.gradient(tensor), 1.0F);
    step.commit();
    return;
  }
  const sw::Table table = worker.table("big", kWidth, {.optimizer = sw::Adagrad{}});
  std::vector<std::uint64_t> ids(100'000);
  const std::vector<float> rows(ids.size() * kWidth, 1);
  while (worker.shards()[0].bytes < kBytes) {
    std::iota(ids.begin(), ids.end(), ids.back() + 1);
    sw::Step step = worker.step(1);
    step.push(table, ids, rows);
    step.commit();
  }
}

/// The pause is the longest wait for a small step, from the request until the save is stored.
void measure(sw::Worker& worker, const std::filesystem::path& out, int saves, bool is_table) {
  const sw::Tensor small = worker.tensor("small", {1}, {.optimizer = sw::Sgd{}});
  const std::uint64_t bytes = worker.shards()[0].bytes;
  const double copy = seconds_of_memcpy(bytes);
  const auto step = [&] {
    sw::Step next = worker.step(1);
    next.gradient(small)[0] = 1;
    return next.commit().number;
  };
  std::set<std::filesystem::path> known_layers;
  for (int save = 1; save <= saves; ++save) {
    if (is_table && save > 1) touch_some_rows(worker, static_cast<std::uint64_t>(save));
    std::this_thread::sleep_for(std::chrono::seconds(1));  // The ps readies its snapshot.
    const auto stored = out / "checkpoints" / fmt::format("{:08}-step-{}", save, step());
    const Clock::time_point start = Clock::now();
    std::chrono::duration<double> pause{};
    worker.checkpoint();
    for (Clock::time_point last = start; !exists(stored); last = Clock::now()) {
      step();
      pause = std::max<decltype(pause)>(pause, Clock::now() - last);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    fmt::print(
        "save {} of {:.2f} GB wrote {:.1f} MB: pause {:.3f} s, memcpy {:.3f} s; stored after "
        "{:.2f} s\n",
        save, static_cast<double>(bytes) / 1e9,
        static_cast<double>(new_bytes_in(stored, known_layers)) / 1e6, pause.count(), copy,
        std::chrono::duration<double>(Clock::now() - start).count());
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 3 || std::filesystem::exists(words[0])) {
    fmt::print(stderr, "usage: mpirun -n 2 checkpoint NEW_FOLDER tensor|table snapshot|blocking\n");
    return 2;
  }
  const bool blocks = words[2] == "blocking";
  // A period that is never reached: the ps readies its snapshot, as it does before any planned
  // save.
  sw::Options options{.out = words[0],
                      .checkpoints = {.every_steps = 1U << 30U, .keep = 1, .manual = true}};
  if (blocks) options.memory_limit = kBytes + kBytes / 4;

  int level = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
  sw::Job job(options);
  if (job.is_worker()) fill(job.worker(), words[1] == "table");
  MPI_Barrier(MPI_COMM_WORLD);
  const double before = peak_gigabytes();
  if (job.is_worker()) measure(job.worker(), words[0], blocks ? 1 : 4, words[1] == "table");
  job.finish();
  if (!job.is_worker()) {
    if (blocks)
      fmt::print("the save raised the ps's peak memory by {:.3f} GB\n", peak_gigabytes() - before);
    std::filesystem::remove_all(words[0]);
  }
  MPI_Finalize();
}
