#include "cluster/cluster_spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>

#include "shardwell/error.h"

namespace shardwell::cluster {
namespace {

using Json = nlohmann::json;

[[noreturn]] void refuse_config(const std::string& why) { throw Error(ErrorCategory::usage, why); }

std::uint32_t task_index(const Json& index) {
  constexpr std::uint32_t kMostTasks = 1'000'000;
  const std::string text = index.is_string()   ? index.get<std::string>()
                           : index.is_number() ? index.dump()
                                               : "";
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number > kMostTasks)
    refuse_config("the task's index is not a whole number from 0");
  return number;
}

/// TensorFlow takes a list, or a map from index to address.
std::vector<HostPort> servers_in(const Json& tasks) {
  std::string list;
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    const Json& task = tasks.is_object()  ? tasks.at(std::to_string(i))
                       : tasks.is_array() ? tasks[i]
                                          : tasks;
    list += (i > 0 ? "," : "") + task.get<std::string>();
  }
  return parse_addresses(list);
}

const Json& member(const Json& object, const char* key) {
  static const Json nothing;
  return object.contains(key) ? object[key] : nothing;
}

/// How many tasks of a type there are. A map that leaves some out says only how many at least.
std::size_t count_of(const Json& tasks) {
  std::size_t count = tasks.size();
  for (const auto& task : tasks.items()) {
    if (tasks.is_object()) count = std::max<std::size_t>(count, task_index(task.key()) + 1);
  }
  return count;
}

/// Throws unless a configuration without a ps says that this process is all there is.
void check_lone_task(const Json& config, const Json& tasks, bool is_sparse) {
  if (is_sparse) {
    refuse_config(
        "its sparseCluster lists no \"ps\" for this task. Kubeflow lists them only for workers, so "
        "give the job a PS and make this task a Worker");
  }
  std::size_t count = 0;
  for (const auto& type : tasks.items()) count += count_of(type.value());
  if (count > 1) refuse_config("its cluster lists several workers and no \"ps\". Add one");

  const Json& task = member(config, "task");
  const Json& type = member(task, "type");
  if ((task.contains("index") && task_index(task["index"]) > 0) || type == "ps" ||
      type == "evaluator")
    refuse_config("its task is one of several, but it has no cluster that lists a \"ps\"");
  for (const auto& entry : config.items()) {
    if (entry.key() != "cluster" && entry.value().is_object() &&
        std::ranges::any_of(std::array{"ps", "worker", "chief"},
                            [&](const char* key) { return entry.value().contains(key); })) {
      refuse_config(fmt::format(
          "it lists tasks under \"{}\", which is neither cluster nor sparseCluster", entry.key()));
    }
  }
}

// With dynamic workers Kubeflow writes a sparseCluster, which tells a ps only its own address, and
// a worker those of every ps and its own.
std::optional<ClusterSpec> from_tf_config(const Json& config, std::optional<Role> given) {
  if (!config.is_object()) refuse_config("it is not a JSON object");
  const bool is_sparse = member(config, "cluster").empty() && config.contains("sparseCluster");
  const Json& tasks = member(config, is_sparse ? "sparseCluster" : "cluster");
  if (!tasks.is_object() && !tasks.is_null()) refuse_config("its cluster is not a JSON object");
  const std::size_t chiefs = count_of(member(tasks, "chief")) + count_of(member(tasks, "master"));
  const std::size_t workers = chiefs + count_of(member(tasks, "worker"));
  if (member(tasks, "ps").empty()) {
    check_lone_task(config, tasks, is_sparse);
    return std::nullopt;
  }

  const Json& task = member(config, "task");
  const std::string type = member(task, "type").is_string() ? member(task, "type") : "";
  const bool is_chief = type == "chief" || type == "master";
  if (!is_chief && type != "worker" && type != "ps" && type != "evaluator" && !given) {
    refuse_config(
        fmt::format("the task's type \"{}\" is not one of: chief, worker, ps, evaluator", type));
  }
  ClusterSpec own{servers_in(member(tasks, "ps")),
                  given      ? *given
                  : is_chief ? Role::worker
                             : parse_role(type),
                  task.contains("index") ? task_index(task["index"]) : 0,
                  static_cast<std::uint32_t>(workers)};
  if (type == "worker" && own.role == Role::worker)
    *own.index += static_cast<std::uint32_t>(chiefs);
  own.knows_all_servers = !is_sparse || own.role != Role::ps || own.servers.size() > 1;
  if (own.role == Role::ps && own.knows_all_servers && own.index >= own.servers.size()) {
    refuse_config(
        fmt::format("the task is ps {}, but the cluster lists {}", *own.index, own.servers.size()));
  }
  return own;
}

}  // namespace

std::optional<ClusterSpec> cluster_spec_of(const Options& options, const Environment& environment) {
  const auto config = environment("TF_CONFIG");
  std::optional<ClusterSpec> own;
  if (options.connect) {
    if (options.role == Role::ps)
      refuse_config("a ps does not connect to servers. Start it with shardwell serve");
    own = {parse_addresses(*options.connect), options.role.value_or(Role::worker)};
  } else if (config) {
    try {
      own = from_tf_config(Json::parse(*config), options.role);
    } catch (const std::exception& fault) {
      refuse_config(fmt::format("TF_CONFIG: {}", fault.what()));
    }
  }
  if (own && own->role == Role::colocated)
    refuse_config("a process that connects to servers cannot be colocated");
  return own;
}

}  // namespace shardwell::cluster
