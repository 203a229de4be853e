// How fast one core loads a text file: from its name to a data set that is ready to train on.
// usage: csv FILE

#include <fmt/format.h>
#include <sched.h>

#include "bench/timing.h"
#include "data/training_data.h"

int main(int argc, char** argv) {
  namespace data = shardwell::data;
  if (argc != 2) {
    fmt::print(stderr, "usage: csv FILE\n");
    return 2;
  }
  cpu_set_t one{};
  CPU_SET(static_cast<std::size_t>(sched_getcpu()), &one);
  if (sched_setaffinity(0, sizeof one, &one) != 0) return 1;

  data::DataOptions choices;
  choices.train = {argv[1]};
  const double seconds = shardwell::bench::seconds_per_call(1, [&] {
    static_cast<void>(
        data::load_training_data(choices, 0, {data::random_token(), [] {}}, [](auto) {}));
  });
  fmt::print("{:.0f}\n", static_cast<double>(std::filesystem::file_size(argv[1])) / 1e6 / seconds);
}
