#include "server/update/step_plan.h"

#include <map>
#include <utility>

#include "wire/archive.h"
#include "wire/row_layout.h"

namespace shardwell::server {
namespace {

float weight_of(wire::PushKind kind, std::uint64_t samples, std::uint64_t all_samples) {
  if (kind != wire::PushKind::gradient) return 1;
  return static_cast<float>(static_cast<double>(samples) / static_cast<double>(all_samples));
}

// The lowest worker's assignment wins, and what others add lands on top of it.
void resolve_kinds(DenseInput& input) {
  const auto kind_of = [](const DensePush& part) { return part.push.kind; };
  input.is_gradient =
      std::ranges::count(input.parts, wire::PushKind::gradient, kind_of) == std::ssize(input.parts);
  if (input.is_gradient) return;
  bool is_assigned = false;
  for (const DensePush& part : std::exchange(input.parts, {})) {
    if (kind_of(part) == wire::PushKind::add) {
      input.parts.push_back(part);
    } else if (kind_of(part) == wire::PushKind::assign && !std::exchange(is_assigned, true)) {
      input.parts.insert(input.parts.begin(), part);
    } else {
      input.ignored.push_back(part);
    }
  }
}

template <class Input>
std::vector<Input> values_of(std::map<wire::VariableId, Input> by_variable) {
  std::vector<Input> inputs;
  inputs.reserve(by_variable.size());
  for (auto& [id, input] : by_variable) inputs.push_back(std::move(input));
  return inputs;
}

}  // namespace

std::uint64_t samples_of(const StepCommits& commits) {
  std::uint64_t samples = 0;
  for (const auto& each : commits) samples += each->commit.samples;
  return samples;
}

DensePush dense_push(const wire::JobContext& context, const store::ShardLayout& layout,
                     wire::WorkerIndex worker, const wire::Push& push, std::uint64_t samples,
                     std::uint64_t all_samples) {
  DensePush part{worker, push, weight_of(push.kind, samples, all_samples)};
  if (context.settings.shards_on_gpu) return part;
  if (layout.chunks() == 0) wire::malformed();
  part.mapped = reinterpret_cast<const float*>(
      context.port.map(context.roster.workers()[worker],
                       wire::advanced(push.address, layout.range().begin * sizeof(float)),
                       layout.range().size() * sizeof(float)));
  return part;
}

StepPlan plan_step(const wire::JobContext& context, ServedVariables& variables,
                   const StepCommits& commits) {
  const std::uint64_t samples = samples_of(commits);
  std::map<wire::VariableId, DenseInput> dense;
  std::map<wire::VariableId, SparseInput> sparse;
  const bool only_reads =
      std::ranges::any_of(commits, [](const auto& each) { return each->commit.reads.has_value(); });
  const float first_scale = only_reads ? 1 : commits.front()->commit.scale;
  const bool have_one_scale =
      only_reads || std::ranges::all_of(commits, [first_scale](const auto& each) {
        return each->commit.scale == first_scale;
      });
  for (const auto& each : commits) {
    const auto& [worker, request_id, commit] = *each;
    const auto scale_of = [own = have_one_scale ? 1 : commit.scale](wire::PushKind kind) {
      return kind == wire::PushKind::gradient ? own : 1;
    };
    for (const wire::Push& push : commit.pushes) {
      const store::ShardLayout& layout = variables.at(push.variable).layout();
      DenseInput& input =
          dense.try_emplace(push.variable, DenseInput{push.variable, layout, {}}).first->second;
      input.parts.push_back(dense_push(context, layout, worker, push, commit.samples, samples));
      input.parts.back().weight *= scale_of(push.kind);
    }
    for (const wire::RowPush& push : commit.row_pushes) {
      const std::size_t width = variables.at(push.variable).table().width();
      SparseInput& input =
          sparse.try_emplace(push.variable, SparseInput{push.variable, width}).first->second;
      input.has_gradients |= push.kind == wire::PushKind::gradient;
      if (push.share == 0) continue;
      input.parts.push_back({worker, request_id, push,
                             weight_of(push.kind, commit.samples, samples) * scale_of(push.kind),
                             context.port.map(context.roster.workers()[worker], push.address,
                                              wire::RowLayout{push.rows, width}.bytes())});
    }
  }
  for (auto& [id, input] : dense) resolve_kinds(input);
  return {values_of(std::move(dense)), values_of(std::move(sparse)),
          have_one_scale ? first_scale : 1};
}

}  // namespace shardwell::server
