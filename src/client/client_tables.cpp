// The members of `Client` that pull and push the rows of tables.

#include <fmt/format.h>

#include "client/client.h"
#include "client/operations/pull_bags.h"

namespace shardwell::client {

template <class Start>
std::shared_ptr<Operation> Client::pull_into(Buffer<float> rows, Start start) {
  if (!rows.cuda_stream()) return start(rows.span());
  check_reach(rows.data(), rows.size());
  const device::Memory pinned =
      state_.context.gpu->allocate_roughly(rows.size() * sizeof(float), device::Space::pinned_host);
  return upload(start(std::span(device::as<float>(pinned), rows.size())), pinned, rows);
}

std::shared_ptr<Operation> Client::pull(const DeclaredVariable& table,
                                        std::span<const std::uint64_t> ids, bool as_new,
                                        Buffer<float> rows) {
  check_rows(table, ids.size(), rows.size());
  return pull_into(rows, [&](std::span<float> room) -> std::shared_ptr<Operation> {
    return submit<PullRowsOperation>(table, group(table, ids), as_new, room);
  });
}

std::shared_ptr<Operation> Client::pull(const DeclaredVariable& table, const HostBags& bags,
                                        Buffer<float> sums) {
  check_rows(table, bags.lengths.size(), sums.size(), "bags");
  return pull_into(sums, [&](std::span<float> room) -> std::shared_ptr<Operation> {
    IdBags grouped = group(table, bags);
    if (PullBagsOperation::should_pool_on_ps(state_, table, grouped))
      return submit<PullBagsOperation>(table, std::move(grouped), room);
    return submit<PullRowsOperation>(table, std::move(grouped), room);
  });
}

std::shared_ptr<ScanOperation> Client::scan(const DeclaredVariable& table,
                                            ScanOperation::Cursor cursor) {
  return submit<ScanOperation>(table, cursor);
}

std::shared_ptr<Operation> Client::push(const DeclaredVariable& table, wire::PushKind kind,
                                        std::span<const std::uint64_t> ids,
                                        Buffer<const float> rows) {
  check_rows(table, ids.size(), rows.size());
  return stage_rows(table, kind, group(table, ids), rows);
}

std::shared_ptr<Operation> Client::push(const DeclaredVariable& table, const HostBags& bags,
                                        Buffer<const float> gradients) {
  check_rows(table, bags.lengths.size(), gradients.size(), "bags");
  return stage_rows(table, wire::PushKind::gradient, group(table, bags), gradients);
}

std::shared_ptr<Operation> Client::stage_rows(const DeclaredVariable& table, wire::PushKind kind,
                                              StageRowsOperation::Ids ids,
                                              Buffer<const float> rows) {
  device::Memory pinned;
  if (TypedBuffer values(rows); values.stream) {
    check_reach(values.data, values.size);
    pinned = download(
        values, state_.context.gpu->allocate_roughly(values.bytes(), device::Space::pinned_host));
    rows = {device::as<const float>(pinned), rows.size()};
  }
  auto staged = stage(step_->row_pushes, table, kind,
                      [&] { return std::make_shared<StagedRows>(table, kind); });
  return keeping(submit<StageRowsOperation>(std::move(staged), std::move(ids), rows.span()),
                 std::move(pinned));
}

std::shared_ptr<const store::UniqueKeys> Client::group(const DeclaredVariable& table,
                                                       std::span<const std::uint64_t> ids) {
  constexpr std::uint64_t kBytesToGroupAnId = 32;
  check_count(table, ids.size(), "ids");
  trim_row_buffers();
  row_buffers_.note_call(ids.size() * (kBytesToGroupAnId + table.size * sizeof(float)));
  return deduplicator_.group(table.id, ids);
}

IdBags Client::group(const DeclaredVariable& table, const HostBags& bags) {
  IdBags grouped{group(table, bags.ids), {}, {bags.weights.begin(), bags.weights.end()}};
  grouped.ends.reserve(bags.lengths.size());
  std::size_t end = 0;
  for (const std::int64_t length : bags.lengths) {
    if (length < 0 || std::cmp_greater(length, bags.ids.size() - end)) break;
    grouped.ends.push_back(static_cast<std::uint32_t>(end += static_cast<std::size_t>(length)));
  }
  if (grouped.ends.size() < bags.lengths.size() || end < bags.ids.size()) {
    refuse(fmt::format(
        "passed bags for \"{}\" whose lengths are negative, or do not add up to their {} ids",
        table.name, bags.ids.size()));
  }
  if (!bags.weights.empty() && bags.weights.size() != bags.ids.size()) {
    refuse(fmt::format("passed {} weights for {} ids of \"{}\"", bags.weights.size(),
                       bags.ids.size(), table.name));
  }
  return grouped;
}

// An open step or an operation may still have the large buffers on loan.
void Client::trim_row_buffers() {
  if (!is_idle() || (step_ && !step_->row_pushes.empty()) || !row_buffers_.take_if_stale()) return;
  deduplicator_ = {};
  state_.pulled.clear();
  state_.merger = {};
  state_.bag_packer = {};
  state_.regions.trim();
}

void Client::check_count(const DeclaredVariable& table, std::size_t count,
                         std::string_view of) const {
  if (count > std::size_t{1} << 30U)
    refuse(fmt::format("passed {} {} for \"{}\", and one call takes 2^30", count, of, table.name));
}

void Client::check_rows(const DeclaredVariable& table, std::size_t rows, std::size_t size,
                        std::string_view each) const {
  check_count(table, rows, each);
  if (size != rows * table.size) {
    refuse(fmt::format("passed a buffer of {} floats for {} {} of \"{}\", whose rows have {}", size,
                       rows, each, table.name, table.size));
  }
}

}  // namespace shardwell::client
