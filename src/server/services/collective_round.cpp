#include "server/services/collective_round.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

namespace shardwell::server {
namespace {

std::string describe(const wire::Collective& call) {
  if (call.kind == wire::CollectiveKind::barrier) return "a barrier";
  if (call.kind == wire::CollectiveKind::all_gather) return "an all_gather";
  if (call.kind == wire::CollectiveKind::broadcast) {
    return fmt::format("a broadcast of {} bytes from worker {}", call.bytes, call.root);
  }
  constexpr std::array kReductions{"sum", "min", "max"};
  constexpr std::array kElements{"byte", "float", "double", "int64"};
  const std::size_t width = call.element == wire::ElementType::float32 ? 4 : 8;
  return fmt::format("an all_reduce ({}) of {} {} values",
                     kReductions.at(static_cast<std::size_t>(call.reduction)), call.bytes / width,
                     kElements.at(static_cast<std::size_t>(call.element)));
}

template <class T>
T combine(Reduction reduction, T a, T b) {
  if (reduction == Reduction::sum) {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
    }
    return a + b;
  }
  const bool better = reduction == Reduction::min ? b < a : b > a;
  return better || std::isnan(b) ? b : a;
}

template <class T>
void reduce_into(wire::Bytes& total, const wire::Bytes& next, Reduction reduction) {
  if (total.size() % sizeof(T) != 0) wire::malformed();
  for (std::size_t at = 0; at < total.size(); at += sizeof(T)) {
    T a{};
    T b{};
    std::memcpy(&a, &total[at], sizeof a);
    std::memcpy(&b, &next[at], sizeof b);
    a = combine(reduction, a, b);
    std::memcpy(&total[at], &a, sizeof a);
  }
}

}  // namespace

void CollectiveRound::check(wire::WorkerIndex worker,
                            const wire::CollectiveInput& contribution) const {
  if (!context_.roster.place(worker))
    throw Error(ErrorCategory::usage, "an evaluator takes no part in collectives");
  if (arrivals_.empty()) return;
  if (contribution.collective == collective_ &&
      collective_.kind <= wire::CollectiveKind::all_reduce &&
      contribution.data.size() != arrivals_.begin()->second.data.size())
    wire::malformed();
  if (contribution.collective != collective_) {
    throw Error(ErrorCategory::usage,
                fmt::format("{} waits in {}, but {} entered {}. All workers must make the same "
                            "collective calls in the same order",
                            context_.roster.describe_worker(arrivals_.begin()->first),
                            describe(collective_), context_.roster.describe_worker(worker),
                            describe(contribution.collective)));
  }
}

void CollectiveRound::arrive(wire::WorkerIndex worker, wire::RequestId request_id,
                             const wire::CollectiveInput& contribution) {
  check(worker, contribution);
  collective_ = contribution.collective;
  arrivals_[worker] = {request_id, {contribution.data.begin(), contribution.data.end()}};
}

std::string CollectiveRound::describe_call() const { return describe(collective_); }

std::optional<wire::WorkerIndex> CollectiveRound::orphan() const {
  const auto is_root = [this](const auto& arrival) {
    return context_.roster.place(arrival.first) == collective_.root;
  };
  if (collective_.kind != wire::CollectiveKind::broadcast ||
      std::ranges::any_of(arrivals_, is_root))
    return std::nullopt;
  return arrivals_.begin()->first;
}

void CollectiveRound::conclude() {
  const bool gathers = collective_.kind == wire::CollectiveKind::all_gather;
  const wire::Bytes data = gathers ? wire::Bytes() : outcome();
  const auto answer = gathers ? wire::Reply::Body(gathered()) : wire::CollectiveResult{data};
  for (const auto& [worker, arrival] : arrivals_)
    context_.reply(worker, arrival.request_id, answer);
  arrivals_.clear();
}

wire::AllGatherResult CollectiveRound::gathered() const {
  wire::AllGatherResult all;
  for (const auto& [worker, arrival] : arrivals_) {
    const std::size_t place = context_.roster.place(worker).value();
    all.parts.resize(std::max(all.parts.size(), place + 1));
    all.parts[place] = arrival.data;
  }
  return all;
}

wire::Bytes CollectiveRound::outcome() {
  if (collective_.kind == wire::CollectiveKind::broadcast) {
    const auto root = std::ranges::find(arrivals_, collective_.root, [this](const auto& arrival) {
      return context_.roster.place(arrival.first);
    });
    if (root == arrivals_.end()) {
      throw Error(ErrorCategory::usage,
                  fmt::format("the workers wait in {}, but worker {} has left",
                              describe(collective_), collective_.root));
    }
    return std::move(root->second.data);
  }

  const auto reduce = collective_.element == wire::ElementType::float32 ? reduce_into<float>
                      : collective_.element == wire::ElementType::float64
                          ? reduce_into<double>
                          : reduce_into<std::int64_t>;
  wire::Bytes total = std::move(arrivals_.begin()->second.data);
  for (auto next = std::next(arrivals_.begin()); next != arrivals_.end(); ++next) {
    reduce(total, next->second.data, collective_.reduction);
  }
  return total;
}

}  // namespace shardwell::server
