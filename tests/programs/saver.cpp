// A custom trainer that survives being stopped, for the tests of checkpoints. Its arguments are
// name=number; see `Choices`. The folder comes from SHARDWELL_OUT.

#include <array>
#include <bit>
#include <chrono>
#include <cstring>
#include <iostream>
#include <map>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "shardwell/shardwell.h"
#include "tests/programs/peak_memory.h"

namespace {

namespace sw = shardwell;

struct Choices {
  explicit Choices(std::span<char*> arguments) {
    for (const std::string argument : arguments) {
      const std::size_t equals = argument.find('=');
      numbers.at(argument.substr(0, equals)) = std::stoull(argument.substr(equals + 1));
    }
  }
  std::uint64_t operator[](const char* name) const { return numbers.at(name); }

  std::map<std::string, std::uint64_t> numbers{
      {"steps", 10}, {"every", 0},     {"size", 1000}, {"rows", 100}, {"timeout", 120}, {"nap", 0},
      {"limit", 0},  {"two-sided", 0}, {"plain", 0},   {"job", 0},    {"spread", 5}};
};

/// Exact, so that it is the same on every machine.
float gradient_at(std::uint64_t step, std::uint64_t place) {
  return static_cast<float>(sw::row_key(step << 40U | place) >> 56U) / 128 - 1;
}

std::uint64_t digest(std::uint64_t so_far, std::span<const float> values) {
  for (const float value : values)
    so_far = sw::row_key(so_far + std::bit_cast<std::uint32_t>(value));
  return so_far;
}

void train(sw::Worker& worker, const Choices& choices) {
  constexpr std::size_t kWidth = 8;
  const sw::Tensor w =
      worker.tensor("w", {choices["size"]},
                    {.init = sw::Uniform{},
                     .optimizer = choices["plain"] != 0 ? sw::Optimizer(sw::Sgd{}) : sw::Adam{}});
  const sw::Table t = worker.table("t", kWidth, {.optimizer = sw::Adam{}, .admit_after = 2});
  const sw::Counter counter = worker.counter("steps");

  std::array<std::uint64_t, 1> position{};
  if (!worker.resumed().bytes.empty())
    std::memcpy(position.data(), worker.resumed().bytes.data(), sizeof position);
  if (worker.is_chief())
    std::cout << "resumed " << worker.resumed().step << " " << position[0] << " "
              << counter.fetch_add(0) << '\n'
              << std::flush;

  std::vector<std::uint64_t> ids(choices["rows"]);
  std::vector<float> rows(ids.size() * kWidth);
  for (; position[0] < choices["steps"] && !worker.should_stop();) {
    if (worker.index() == worker.count() - 1)
      std::this_thread::sleep_for(std::chrono::milliseconds(choices["nap"]));
    sw::Step step = worker.step(1);
    const std::span<float> gradient = step.gradient(w);
    for (std::size_t i = 0; i < gradient.size(); ++i) gradient[i] = gradient_at(position[0], i);
    std::iota(ids.begin(), ids.end(), position[0] % choices["spread"] * ids.size() / 4);
    for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = gradient_at(position[0], i);
    step.push(t, ids, rows);
    ++position[0];
    step.remember(sw::bytes_of(position));
    if (worker.is_chief()) static_cast<void>(counter.fetch_add());
    step.commit();
  }
  if (!worker.is_chief() || worker.should_stop()) return;
  std::uint64_t sum = digest(0, w.view());
  t.scan([&](auto /*ids*/, std::span<const float> some) { sum = digest(sum, some); });
  std::cout << "digest " << sum << " " << t.size() << '\n' << std::flush;
}

/// Each worker prints the error that it gets.
int train_in_job(const sw::Options& options, const Choices& choices) {
  sw::Job job(options);
  try {
    if (job.is_worker()) train(job.worker(), choices);
    job.finish();
    return 0;
  } catch (const sw::Error& error) {
    if (job.is_worker())
      std::cout << std::string("a worker got: ") + error.what() + "\n" << std::flush;
    std::this_thread::sleep_for(
        std::chrono::seconds(2));  // A launcher may end the others with this one.
    return error.exit_status();
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const Choices choices({argv + 1, argv + argc});
  sw::Options options{
      .transport = choices["two-sided"] != 0 ? sw::Transport::two_sided : sw::Transport::automatic,
      .checkpoints = {.every_steps = choices["every"]},
      .timeout = static_cast<double>(choices["timeout"])};
  if (choices["limit"] > 0) options.memory_limit = choices["limit"];
  if (choices["job"] != 0) return train_in_job(options, choices);
  bool is_worker = false;
  const int status = sw::run(options, [&](sw::Worker& worker) {
    is_worker = true;
    train(worker, choices);
  });
  if (!is_worker) std::cout << "peak " + std::to_string(peak_kibibytes()) + "\n";
  return status;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 99;
}
