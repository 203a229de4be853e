#include "server/services/slice_exchange.h"

#include <algorithm>
#include <utility>

#include "server/services/reduction.h"

namespace shardwell::server {
namespace {

// Small enough to stay in cache from its arrival until it has left again.
constexpr std::uint64_t kLargestSlice = std::uint64_t{128} << 10U;

std::uint64_t budget_for_each(const wire::JobContext& context,
                              const wire::SpreadCollective& spread) {
  return context.settings.collective_budget() / spread.participants.size();
}

}  // namespace

SliceExchange::SliceExchange(const wire::JobContext& context, wire::SpreadCollective spread,
                             const std::set<wire::WorkerIndex>& lost)
    : context_(context),
      spread_(std::move(spread)),
      lost_(lost),
      slice_bytes_(std::clamp<std::uint64_t>(budget_for_each(context, spread_) / 2 / 8 * 8, 8,
                                             kLargestSlice)),
      most_open_(std::max<std::uint64_t>(1, budget_for_each(context, spread_) / slice_bytes_)) {
  list_regions();
  std::erase_if(regions_, [](const Region& region) { return region.bytes == 0; });
}

void SliceExchange::list_regions() {
  const wire::Collective& call = spread_.collective;
  if (call.kind == wire::CollectiveKind::all_reduce) return regions_.push_back({0, call.bytes});
  for (const Participant& each : spread_.participants) {
    if (call.kind != wire::CollectiveKind::reduce_scatter) {
      regions_.push_back({.bytes = each.bytes, .sender = &each});
    } else if (each.place < call.bytes / std::max<std::uint64_t>(1, call.block_bytes)) {
      regions_.push_back({each.place * call.block_bytes, call.block_bytes, nullptr, &each});
    }
  }
}

// A colocated ps takes the region that its own worker sends or gets, which then crosses no link on
// that leg. A broadcast is spread all the same, so that the root sends each byte only once.
bool SliceExchange::is_mine(const Region& region, std::uint64_t slice) const {
  const wire::Roster& roster = context_.roster;
  const Participant* const owner = region.sender != nullptr ? region.sender : region.recipient;
  if (owner != nullptr && roster.is_all_colocated() &&
      spread_.collective.kind != wire::CollectiveKind::broadcast)
    return roster.workers()[owner->worker] == context_.self;
  return roster.ps()[slice % roster.ps().size()] == context_.self;
}

bool SliceExchange::advance() {
  if (open_.size() >= most_open_ || context_.port.backlog() >= context_.settings.reply_budget())
    return false;
  while (next_region_ < regions_.size() && fault_.empty()) {
    const Region& region = regions_[next_region_];
    Slice slice{&region, next_offset_, std::min(slice_bytes_, region.bytes - next_offset_)};
    if ((next_offset_ += slice.bytes) == region.bytes) {
      ++next_region_;
      next_offset_ = 0;
    }
    const std::uint64_t number = next_number_++;
    if (!is_mine(region, number)) continue;
    fetch(number, std::move(slice));
    return true;
  }
  if (!open_.empty()) return false;

  const auto last = std::ranges::max(spread_.participants, {}, &Participant::place);
  const bool gathers = spread_.collective.kind == wire::CollectiveKind::all_gather;
  for (const Participant& each : spread_.participants) {
    if (!lost_.contains(each.worker))
      context_.reply(
          each.worker, each.request_id,
          wire::SlicesSent{gathers ? last.place + 1 : 1, fault_, spread_.has_missed_steps});
  }
  return is_over_ = true;
}

void SliceExchange::fetch(std::uint64_t number, Slice slice) {
  const wire::FetchSlice fetch{number, slice.region->offset + slice.offset, slice.bytes};
  const Participant* const sender = slice.region->sender;
  for (const Participant& each :
       sender != nullptr ? std::span(sender, 1) : std::span(std::as_const(spread_.participants))) {
    if (lost_.contains(each.worker)) continue;
    slice.awaited.insert(each.worker);
    context_.reply(each.worker, each.request_id, fetch);
  }
  catch_up(open_.emplace(number, std::move(slice)).first);
}

bool SliceExchange::expects(wire::WorkerIndex worker, const wire::CollectiveSlice& payload) const {
  const auto entry = open_.find(payload.slice);
  return entry != open_.end() && entry->second.awaited.contains(worker) &&
         !entry->second.early.contains(worker) && payload.data.size() == entry->second.bytes;
}

void SliceExchange::receive(wire::WorkerIndex worker, const wire::CollectiveSlice& payload) {
  if (!expects(worker, payload)) wire::malformed();
  const auto entry = open_.find(payload.slice);
  Slice& slice = entry->second;
  if (worker != *slice.awaited.begin()) {
    slice.early[worker].assign(payload.data.begin(), payload.data.end());
    return;
  }
  add(slice, payload.data);
  slice.awaited.erase(worker);
  catch_up(entry);
}

void SliceExchange::lose(wire::WorkerIndex worker) {
  for (auto next = open_.begin(); next != open_.end();) {
    const auto entry = next++;
    if (!entry->second.early.contains(worker)) entry->second.awaited.erase(worker);
    catch_up(entry);
  }
}

void SliceExchange::add(Slice& slice, std::span<const std::byte> data) const {
  if (slice.total.empty()) return slice.total.assign(data.begin(), data.end());
  reduce_into(slice.total, data, spread_.collective);
}

// Adds the early inputs whose turn has come, and delivers the slice if that makes it whole.
void SliceExchange::catch_up(Slices::iterator entry) {
  Slice& slice = entry->second;
  while (!slice.awaited.empty()) {
    const auto next = slice.early.extract(*slice.awaited.begin());
    if (!next) return;
    add(slice, next.mapped());
    slice.awaited.erase(next.key());
  }
  if (!slice.total.empty()) {
    deliver(std::move(slice));
  } else if (slice.region->sender != nullptr) {
    fault_ = context_.roster.describe_worker(slice.region->sender->worker) +
             " was lost before it had sent all its bytes";
  }
  open_.erase(entry);
}

void SliceExchange::deliver(Slice slice) {
  const Region& region = *slice.region;
  const bool gathers = spread_.collective.kind == wire::CollectiveKind::all_gather;
  const auto total = std::make_shared<const wire::Bytes>(std::move(slice.total));
  const wire::SliceResult result{gathers ? region.sender->place : 0, region.bytes, slice.offset,
                                 *total};
  for (const Participant& each : spread_.participants) {
    const bool is_wanted =
        region.recipient != nullptr ? &each == region.recipient : gathers || &each != region.sender;
    if (is_wanted && !lost_.contains(each.worker))
      context_.reply(each.worker, each.request_id, result, {*total, total});
  }
}

}  // namespace shardwell::server
