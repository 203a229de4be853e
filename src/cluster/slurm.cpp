#include "cluster/slurm.h"

#include <fmt/format.h>

#include <charconv>
#include <numeric>
#include <sstream>

#include "shardwell/error.h"

namespace shardwell::cluster {
namespace {

constexpr std::size_t kMostTasks = std::size_t{1} << 20U;
constexpr std::size_t kMostGpus = 64;
constexpr std::size_t kLongestName = 255;

/// Reads one of Slurm's lists from left to right.
class ListReader {
 public:
  ListReader(std::string_view text, std::string_view what)
      : text_(text), rest_(text), what_(what) {}

  [[nodiscard]] bool is_at_end() const { return rest_.empty(); }

  bool skip(std::string_view word) {
    const bool is_there = rest_.starts_with(word);
    if (is_there) rest_.remove_prefix(word.size());
    return is_there;
  }

  std::string_view until(std::string_view stops) { return take(rest_.find_first_of(stops)); }
  std::string_view digits() { return take(rest_.find_first_not_of("0123456789")); }

  [[nodiscard]] std::size_t value_of(std::string_view digits) const {
    std::size_t value = 0;
    require(std::from_chars(digits.begin(), digits.end(), value).ec == std::errc());
    return value;
  }

  void require(bool holds) const {
    if (!holds)
      throw Error(ErrorCategory::usage, fmt::format("\"{:.200}\" is not {}, or has over {} entries",
                                                    text_, what_, kMostTasks));
  }

 private:
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view text_;
  std::string_view rest_;
  std::string_view what_;
};

/// What stands between brackets. A range is as wide as its first number is written.
std::vector<std::string> read_ranges(ListReader& reader) {
  std::vector<std::string> numbers;
  do {
    const std::string_view first = reader.digits();
    const std::size_t low = reader.value_of(first);
    const std::size_t high = reader.skip("-") ? reader.value_of(reader.digits()) : low;
    reader.require(low <= high && high - low < kMostTasks - numbers.size() &&
                   first.size() <= kLongestName);
    for (std::size_t i = 0; i <= high - low; ++i)
      numbers.push_back(fmt::format("{:0{}}", low + i, first.size()));
  } while (reader.skip(","));
  reader.require(reader.skip("]"));
  return numbers;
}

/// "4(x3),2"
std::vector<std::size_t> expand_counts(std::string_view list) {
  ListReader reader(list, "a list of tasks per node");
  std::vector<std::size_t> counts;
  std::size_t total = 0;
  do {
    const std::size_t count = reader.value_of(reader.digits());
    std::size_t times = 1;
    if (reader.skip("(x")) {
      times = reader.value_of(reader.digits());
      reader.require(reader.skip(")"));
    }
    reader.require(count <= kMostTasks && times <= kMostTasks &&
                   (total += std::max<std::size_t>(count, 1) * times) <= kMostTasks);
    counts.insert(counts.end(), times, count);
  } while (reader.skip(","));
  reader.require(reader.is_at_end());
  return counts;
}

/// Adds up the counts in a list such as "volta:3,kepler:1" or "cpu=2,gres/gpu:h100=1", of the
/// entries that start with `prefix`.
std::size_t count_gpus(const std::string& list, std::string_view prefix = {}) {
  std::size_t count = 0;
  std::istringstream entries(list);
  for (std::string entry; std::getline(entries, entry, ',');) {
    if (entry.starts_with(prefix))
      count += expand_counts(entry.substr(entry.find_last_of(":=") + 1)).at(0);
  }
  return std::min(kMostGpus, count);
}

/// `suffix` names a heterogeneous group.
void add_tasks(const Environment& environment, const std::string& suffix, std::optional<Role> role,
               std::vector<SlurmTask>& tasks) {
  // The shell of an interactive salloc is a step of one task, with the id SLURM_INTERACTIVE_STEP.
  const std::string step = environment("SLURM_STEP_ID").value_or("");
  const bool is_shell = step == "4294967290" || step == "-6";
  const auto first_of =
      [&](std::initializer_list<std::string> names) -> std::optional<std::string> {
    for (const std::string& name : names) {
      if (is_shell && name.starts_with("SLURM_STEP_")) continue;
      if (auto value = environment((name + suffix).c_str())) return value;
    }
    return std::nullopt;
  };
  const auto list = first_of({"SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST"});
  if (!list) return;
  const std::vector<std::string> hosts = expand_hosts(*list);
  std::vector<std::size_t> counts(hosts.size(), 1);
  if (const auto per_node = first_of({"SLURM_STEP_TASKS_PER_NODE", "SLURM_TASKS_PER_NODE"})) {
    counts = expand_counts(*per_node);
  } else if (const auto total = first_of({"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"})) {
    const std::size_t all = expand_counts(*total).at(0);
    for (std::size_t i = 0; i < hosts.size(); ++i)
      counts[i] = (all + hosts.size() - 1 - i) / hosts.size();
  }
  if (counts.size() != hosts.size()) {
    throw Error(ErrorCategory::usage,
                fmt::format("Slurm's variables name {} hosts, but count the tasks of {}",
                            hosts.size(), counts.size()));
  }
  const auto tres = first_of({"SLURM_TRES_PER_TASK"}).value_or("");  // From Slurm 23.11 on.
  const std::size_t per_task =
      std::max({count_gpus(first_of({"SLURM_GPUS_PER_TASK"}).value_or("")),
                count_gpus(tres, "gres/gpu:"), count_gpus(tres, "gres/gpu=")});
  const std::size_t gpu_count =
      per_task > 0
          ? per_task
          : count_gpus(first_of({"SLURM_GPUS_PER_NODE", "SLURM_GPUS_ON_NODE"}).value_or(""));
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    for (std::size_t local = 0; local < counts[i]; ++local) {
      SlurmTask& task = tasks.emplace_back(SlurmTask{hosts[i], role});
      while (task.gpus.size() < gpu_count)
        task.gpus.push_back(fmt::format("{}/{}", hosts[i], local * per_task + task.gpus.size()));
    }
  }
}

}  // namespace

std::vector<std::string> expand_hosts(std::string_view list) {
  ListReader reader(list, "a list of hosts");
  std::vector<std::string> hosts;
  do {
    std::vector<std::string> names{std::string(reader.until("[], "))};
    while (reader.skip("[")) {
      const std::vector<std::string> numbers = read_ranges(reader);
      const std::string_view tail = reader.until("[], ");
      reader.require(names.size() * numbers.size() <= kMostTasks - hosts.size() &&
                     names.front().size() + tail.size() <= kLongestName);
      std::vector<std::string> longer;
      for (const std::string& head : names) {
        for (const std::string& number : numbers)
          longer.push_back(fmt::format("{}{}{}", head, number, tail));
      }
      names = std::move(longer);
    }
    if (!names.front().empty()) hosts.insert(hosts.end(), names.begin(), names.end());
  } while (reader.skip(",") || reader.skip(" "));
  reader.require(reader.is_at_end() && !hosts.empty());
  return hosts;
}

std::optional<Role> role_in_slurm(const Environment& environment) {
  if (is_under_mpirun(environment) || !environment("SLURM_PROCID") ||
      !environment("SLURM_STEP_NUM_TASKS"))
    return std::nullopt;
  const auto number = [&](const std::string& name) {
    const auto counts = expand_counts(environment(name.c_str()).value_or("0"));
    return std::reduce(counts.begin(), counts.end());
  };
  // Since Slurm 23.02, SLURM_NTASKS of a group is set only by --ntasks.
  const auto tasks_in = [&](std::size_t group) {
    return number(fmt::format("SLURM_TASKS_PER_NODE_HET_GROUP_{}", group));
  };
  const std::size_t groups = number("SLURM_HET_SIZE");
  std::size_t tasks = 0;
  for (std::size_t group = 0; group < groups; ++group) tasks += tasks_in(group);
  if (groups < 2 || tasks != number("SLURM_STEP_NUM_TASKS"))
    return std::nullopt;  // A step within one group.
  return number("SLURM_PROCID") < tasks_in(0) ? Role::ps : Role::worker;
}

std::vector<SlurmTask> slurm_tasks(const Environment& environment) {
  std::vector<SlurmTask> tasks;
  const std::size_t groups = expand_counts(environment("SLURM_HET_SIZE").value_or("1")).at(0);
  if (groups < 2) add_tasks(environment, "", std::nullopt, tasks);
  for (std::size_t group = 0; groups >= 2 && group < groups; ++group) {
    add_tasks(environment, fmt::format("_HET_GROUP_{}", group),
              group == 0 ? Role::ps : Role::worker, tasks);
  }
  return tasks;
}

}  // namespace shardwell::cluster
