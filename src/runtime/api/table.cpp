#include "shardwell/table.h"

#include <utility>

#include "runtime/api/api_access.h"
#include "runtime/api/host_buffer.h"
#include "runtime/engine/rank_runtime.h"

namespace shardwell {
namespace {

using runtime::ApiAccess;
using runtime::RankRuntime;

void copy_out(RankRuntime& node, const client::DeclaredVariable& table, Ids ids, bool as_new,
              Buffer<float> rows) {
  runtime::HostIds here(node, ids);
  const RankRuntime::ApiCall call(node, runtime::Activity::pull);
  call.wait(*call->pull(table, here.span(), as_new, rows));
}

Handle start_pull(const std::shared_ptr<RankRuntime>& node, const client::DeclaredVariable& table,
                  Ids ids, bool as_new, Buffer<float> rows) {
  runtime::HostIds here(*node, ids);
  const RankRuntime::ApiCall call(*node, runtime::Activity::pull);
  return ApiAccess::make<Handle>(node, call->pull(table, here.span(), as_new, rows));
}

}  // namespace

Table::Table(std::shared_ptr<RankRuntime> node, client::DeclaredVariable* variable)
    : node_(std::move(node)), variable_(variable) {}

const std::string& Table::name() const noexcept { return variable_->name; }
std::size_t Table::width() const noexcept { return variable_->size; }

void Table::pull(Ids ids, Buffer<float> rows) const {
  copy_out(*node_, *variable_, ids, true, rows);
}

void Table::lookup(Ids ids, Buffer<float> rows) const {
  copy_out(*node_, *variable_, ids, false, rows);
}

Handle Table::pull_async(Ids ids, Buffer<float> rows) const {
  return start_pull(node_, *variable_, ids, true, rows);
}

Handle Table::lookup_async(Ids ids, Buffer<float> rows) const {
  return start_pull(node_, *variable_, ids, false, rows);
}

void Table::pull_bags(const Bags& bags, Buffer<float> sums) const {
  runtime::HostBagBuffers here(*node_, bags);
  const RankRuntime::ApiCall call(*node_, runtime::Activity::pull);
  call.wait(*call->pull(*variable_, here.bags(), sums));
}

Handle Table::pull_bags_async(const Bags& bags, Buffer<float> sums) const {
  runtime::HostBagBuffers here(*node_, bags);
  const RankRuntime::ApiCall call(*node_, runtime::Activity::pull);
  return ApiAccess::make<Handle>(node_, call->pull(*variable_, here.bags(), sums));
}

std::uint64_t Table::size() const {
  const RankRuntime::ApiCall call(*node_);
  const auto report = call->report(variable_->id);
  call.wait(*report);
  std::uint64_t rows = 0;
  for (const ShardStats& shard : report->shards()) rows += shard.rows;
  return rows;
}

void Table::scan(const Visitor& visit) const {
  const auto fetch = [this](client::ScanOperation::Cursor cursor) {
    const RankRuntime::ApiCall call(*node_);
    auto page = call->scan(*variable_, cursor);
    call.wait(*page);
    return page;
  };
  for (auto page = fetch({});; page = fetch(*page->next())) {
    if (!page->ids().empty()) visit(page->ids(), page->rows());  // It may make calls of its own.
    if (!page->next()) return;
  }
}

}  // namespace shardwell
