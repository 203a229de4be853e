#include "shardwell/reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "checkpoint/folder.h"
#include "checkpoint/stored_shards.h"
#include "shardwell/error.h"

namespace shardwell {
namespace {

/// Makes damage an error of the API.
template <class Action>
auto reporting_damage(Action action) try {
  return action();
} catch (const checkpoint::CorruptCheckpoint& damage) {
  throw Error(ErrorCategory::input, fmt::format("a checkpoint is damaged: {}", damage.what()));
}

}  // namespace

struct CheckpointReader::State {
  State(checkpoint::Path checkpoint, const State* earlier)
      : files(earlier != nullptr ? earlier->files
                                 : std::make_shared<checkpoint::PosixFileSystem>()),
        path(std::move(checkpoint)),
        manifest(checkpoint::read_manifest(*files, path)) {
    for (const checkpoint::StoredVariable& stored : manifest.variables) {
      places.emplace(stored.spec.name, variables.size());
      variables.push_back({stored.spec.name, stored.spec.shape, stored.spec.is_table});
    }
    for (std::size_t ps = 0; ps < manifest.parts.size(); ++ps) {
      const bool has_same_layout =
          earlier != nullptr && earlier->shards.size() == manifest.parts.size();
      shards.emplace_back(*files, path, manifest, ps,
                          has_same_layout ? &earlier->shards[ps] : nullptr);
    }
    if (shards.empty()) throw checkpoint::CorruptCheckpoint(path, "has no parts");
  }

  /// Opens the newest checkpoint at `place`, unless there is none or it is `earlier`.
  static std::optional<CheckpointReader> open_newest(const checkpoint::Path& place,
                                                     const State* earlier) {
    checkpoint::PosixFileSystem listing;
    const auto newest = [&] {
      const std::vector<checkpoint::Path> all = checkpoint::checkpoints_at(listing, place);
      return all.empty() ? checkpoint::Path() : all.front();
    };
    return reporting_damage([&]() -> std::optional<CheckpointReader> {
      for (checkpoint::Path chosen = newest();;) {
        if (chosen.empty() || (earlier != nullptr && chosen == earlier->path)) return std::nullopt;
        try {
          return CheckpointReader(std::make_shared<const State>(chosen, earlier));
        } catch (const checkpoint::CorruptCheckpoint&) {
          // A live job may have pruned it meanwhile.
          if (const checkpoint::Path tried = std::exchange(chosen, newest()); tried == chosen)
            throw;
        }
      }
    });
  }

  [[nodiscard]] std::uint32_t place_of(std::string_view name, bool is_table) const {
    const auto found = places.find(name);
    if (found != places.end() && variables[found->second].is_table == is_table)
      return found->second;
    throw Error(ErrorCategory::usage, fmt::format("{} has no {} \"{}\"", path.string(),
                                                  is_table ? "table" : "tensor", name));
  }

  [[nodiscard]] std::size_t width_of(std::string_view table) const {
    return manifest.variables[place_of(table, true)].spec.size();
  }

  /// By ps, and so in the order of the keys.
  [[nodiscard]] std::vector<checkpoint::LayeredTable> shares_of(std::string_view table) const {
    const std::string& name = variables[place_of(table, true)].name;
    std::vector<checkpoint::LayeredTable> shares;
    shares.reserve(shards.size());
    for (const checkpoint::StoredShards& each : shards) shares.push_back(each.table(name));
    return shares;
  }

  std::shared_ptr<checkpoint::PosixFileSystem> files;  // It outlives every file that it has opened.
  checkpoint::Path path;
  checkpoint::Manifest manifest;
  std::vector<Variable> variables;
  std::map<std::string, std::uint32_t, std::less<>> places;
  std::vector<checkpoint::StoredShards> shards;  // By ps.
};

CheckpointReader::CheckpointReader(std::shared_ptr<const State> state) : state_(std::move(state)) {}

CheckpointReader::CheckpointReader(const std::filesystem::path& path) {
  std::optional<CheckpointReader> opened = open(path);
  if (!opened) throw Error(ErrorCategory::input, path.string() + " holds no checkpoint");
  state_ = std::move(opened->state_);
}

std::optional<CheckpointReader> CheckpointReader::open(const std::filesystem::path& path) {
  // In one spelling, without a slash at its end, so that a checkpoint's parent is its job's.
  return State::open_newest((absolute(path) / "").lexically_normal().parent_path(), nullptr);
}

std::optional<CheckpointReader> CheckpointReader::newer() const {
  return State::open_newest(state_->path.parent_path(), state_.get());
}

const std::filesystem::path& CheckpointReader::path() const noexcept { return state_->path; }
std::uint64_t CheckpointReader::step() const noexcept { return state_->manifest.step; }

std::span<const std::byte> CheckpointReader::bytes() const noexcept {
  return std::as_bytes(std::span(state_->manifest.remembered));
}

std::span<const CheckpointReader::Variable> CheckpointReader::variables() const noexcept {
  return state_->variables;
}

const CheckpointReader::Variable* CheckpointReader::find(std::string_view name) const noexcept {
  const auto found = state_->places.find(name);
  return found == state_->places.end() ? nullptr : &state_->variables[found->second];
}

void CheckpointReader::read(std::string_view tensor, std::span<float> values,
                            std::uint64_t first) const {
  const std::uint32_t variable = state_->place_of(tensor, false);
  const std::uint64_t elements = state_->manifest.variables[variable].spec.size();
  if (first > elements || values.size() > elements - first) {
    throw Error(ErrorCategory::usage,
                fmt::format("\"{}\" has {} elements, so {} cannot be read from {} on", tensor,
                            elements, values.size(), first));
  }
  reporting_damage([&] {
    std::size_t filled = 0;
    const auto copy = [&](std::uint64_t begin, std::span<const float> some) {
      std::ranges::copy(some, &values[begin - first]);
      filled += some.size();
    };
    for (const checkpoint::StoredShards& shards : state_->shards)
      shards.read_elements(variable, 0, {first, first + values.size()}, copy);
    if (filled != values.size())
      throw checkpoint::CorruptCheckpoint(state_->path, "lacks elements of a tensor");
  });
}

void CheckpointReader::lookup(std::string_view table, std::span<const std::uint64_t> ids,
                              std::span<float> rows) const {
  const std::size_t width = state_->width_of(table);
  if (rows.size() != ids.size() * width) {
    throw Error(ErrorCategory::usage,
                fmt::format("{} rows of \"{}\" have {} elements, not {}", ids.size(), table,
                            ids.size() * width, rows.size()));
  }
  const std::vector<checkpoint::LayeredTable> shares = state_->shares_of(table);
  std::vector<store::Key> last_keys(shares.size());
  for (std::size_t ps = 0; ps < shares.size(); ++ps)
    last_keys[ps] = store::KeyRange{}.part(ps, shares.size()).last;
  reporting_damage([&] {
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const store::Key key = row_key(ids[i]);
      const auto ps = std::ranges::lower_bound(last_keys, key) - last_keys.begin();
      const std::span<float> row = rows.subspan(i * width, width);
      if (!shares[static_cast<std::size_t>(ps)].read_row(key, row)) std::ranges::fill(row, 0.0F);
    }
  });
}

std::uint64_t CheckpointReader::size(std::string_view table) const {
  return reporting_damage([&] {
    std::uint64_t rows = 0;
    for (const checkpoint::LayeredTable& share : state_->shares_of(table))
      rows += share.count_rows();
    return rows;
  });
}

void CheckpointReader::scan(std::string_view table, const Table::Visitor& visit) const {
  constexpr std::size_t kFloatsAtOnce = std::size_t{1} << 18U;
  const std::size_t width = state_->width_of(table);
  std::vector<std::uint64_t> ids;
  std::vector<float> rows;
  const auto flush = [&] {
    if (!ids.empty()) visit(ids, rows);
    ids.clear();
    rows.clear();
  };
  reporting_damage([&] {
    for (const checkpoint::LayeredTable& share : state_->shares_of(table)) {
      checkpoint::LayeredTable::Cursor cursor(share, checkpoint::BlockInfo::kRows);
      while (const auto entry = cursor.next()) {
        const auto* const row = reinterpret_cast<const float*>(entry->value.data());
        ids.push_back(store::id_of(entry->key));
        rows.insert(rows.end(), row, row + width);
        if (rows.size() >= kFloatsAtOnce) flush();
      }
    }
  });
  flush();
}

void CheckpointReader::prepare(std::string_view table) const {
  reporting_damage([&] {
    for (const checkpoint::LayeredTable& share : state_->shares_of(table))
      share.prepare_to_read_rows();
  });
}

}  // namespace shardwell
