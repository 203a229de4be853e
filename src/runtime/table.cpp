#include "shardwell/table.h"

#include <utility>

#include "runtime/access.h"
#include "runtime/node.h"

namespace shardwell {

using runtime::Access;
using runtime::Node;

Table::Table(std::shared_ptr<Node> node, client::Variable* variable)
    : node_(std::move(node)), variable_(variable) {}

const std::string& Table::name() const noexcept { return variable_->name; }
std::size_t Table::width() const noexcept { return variable_->size; }

void Table::pull(Ids ids, Buffer<float> rows) const {
  const Node::Call call(*node_);
  call.wait(*call->pull(*variable_, ids.span(), true, rows.span()));
}

void Table::lookup(Ids ids, Buffer<float> rows) const {
  const Node::Call call(*node_);
  call.wait(*call->pull(*variable_, ids.span(), false, rows.span()));
}

Handle Table::pull_async(Ids ids, Buffer<float> rows) const {
  const Node::Call call(*node_);
  return Access::make<Handle>(node_, call->pull(*variable_, ids.span(), true, rows.span()));
}

Handle Table::lookup_async(Ids ids, Buffer<float> rows) const {
  const Node::Call call(*node_);
  return Access::make<Handle>(node_, call->pull(*variable_, ids.span(), false, rows.span()));
}

std::uint64_t Table::size() const {
  const Node::Call call(*node_);
  const auto report = call->report(variable_->id);
  call.wait(*report);
  std::uint64_t rows = 0;
  for (const ShardStats& shard : report->shards()) rows += shard.rows;
  return rows;
}

void Table::scan(const Visitor& visit) const {
  const auto fetch = [this](client::ScanOperation::Cursor cursor) {
    const Node::Call call(*node_);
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
