// The commands that control standing servers: status, stop and drop.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/server_flags.h"
#include "data/formats/cells.h"
#include "runtime/standing/control_connection.h"

namespace shardwell::cli {
namespace {

/// What ps 0 says, with the bytes and rows of all.
std::vector<wire::JobStatus> gather_jobs(std::vector<runtime::ControlConnection>& lines) {
  std::vector<wire::JobStatus> jobs = lines.front().ask<wire::ServerStatus>(wire::AskStatus{}).jobs;
  for (runtime::ControlConnection& line : std::span(lines).subspan(1)) {
    for (const wire::JobStatus& part : line.ask<wire::ServerStatus>(wire::AskStatus{}).jobs) {
      const auto job = std::ranges::find(jobs, part.name, &wire::JobStatus::name);
      for (std::size_t i = 0;
           job != jobs.end() && i < std::min(job->variables.size(), part.variables.size()); ++i) {
        job->variables[i].bytes += part.variables[i].bytes;
        job->variables[i].rows += part.variables[i].rows;
      }
    }
  }
  return jobs;
}

void print_jobs_as_json(const std::vector<std::string>& servers,
                        const std::vector<wire::JobStatus>& jobs) {
  using Json = nlohmann::ordered_json;
  Json all{{"ps", servers}, {"jobs", Json::array()}};
  for (const wire::JobStatus& job : jobs) {
    Json workers = Json::array();
    for (const auto& [place, host] : job.workers) {
      workers.push_back({{"role", to_string(place ? Role::worker : Role::evaluator)},
                         {"index", place ? Json(*place) : Json()},
                         {"host", host}});
    }
    Json variables = Json::array();
    for (const auto& [name, shape, is_table, optimizer, bytes, rows] : job.variables) {
      variables.push_back({{"name", name},
                           {"kind", is_table ? "table" : "tensor"},
                           {"shape", shape},
                           {"optimizer", optimizer},
                           {"bytes", bytes},
                           {"rows", rows}});
    }
    all["jobs"].push_back({{"name", job.name},
                           {"state", job.state},
                           {"mode", job.variables.empty() ? Json() : Json(to_string(job.mode))},
                           {"step", job.step},
                           {"steps_per_second", job.steps_per_second},
                           {"samples_per_second", job.samples_per_second},
                           {"workers", workers},
                           {"variables", variables}});
  }
  fmt::print("{}\n", all.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_jobs(const std::vector<std::string>& servers, const std::vector<wire::JobStatus>& jobs) {
  fmt::print("{} ps at {}; {} job{}\n", servers.size(), fmt::join(servers, ", "), jobs.size(),
             jobs.size() == 1 ? "" : "s");
  for (const wire::JobStatus& job : jobs) {
    fmt::print("job {}: {}", job.name, job.state);
    if (job.state == "stored") fmt::print(" at step {}", job.step);
    if (!job.variables.empty())
      fmt::print(", {}, step {}, {:.1f} steps/s, {:.0f} samples/s", to_string(job.mode), job.step,
                 job.steps_per_second, job.samples_per_second);
    fmt::print("\n");
    for (const auto& [place, host] : job.workers)
      fmt::print("  {} on {}\n", place ? fmt::format("worker {}", *place) : "an evaluator", host);
    for (const auto& [name, shape, is_table, optimizer, bytes, rows] : job.variables) {
      fmt::print("  {}  {}{}  {}, {} bytes\n", data::in_quotes(name),
                 is_table ? fmt::format("{} rows of ", rows) : "", store::describe(shape),
                 optimizer, bytes);
    }
  }
}

int status(const Flags& flags) {
  const Servers servers(flags);
  std::vector<runtime::ControlConnection> lines =
      runtime::call_cluster(*servers.event_loop, servers.addresses);
  (flags.has("json") ? print_jobs_as_json : print_jobs)(lines.front().hello().cluster,
                                                        gather_jobs(lines));
  return 0;
}

int stop(const Flags& flags) {
  const Servers servers(flags);
  runtime::stop_cluster(*servers.event_loop, servers.addresses);
  return 0;
}

int drop(const Flags& flags) {
  const wire::DropJob call{flags.text("job")};
  const Servers servers(flags);
  runtime::call_cluster(*servers.event_loop, servers.addresses).front().ask<wire::Ack>(call);
  return 0;
}

}  // namespace

Command status_command() {
  return {"status",
          "List the jobs of standing servers, with their workers, variables and rates",
          {server_flags({{"json", "", "Print JSON"}})},
          status,
          false};
}

Command stop_command() {
  return {"stop", "Have standing servers save every job and exit", {server_flags({})}, stop, false};
}

Command drop_command() {
  return {"drop",
          "End a job on standing servers, and move its checkpoints aside",
          {server_flags({{"job", "NAME", "The job"}})},
          drop,
          false};
}

}  // namespace shardwell::cli
