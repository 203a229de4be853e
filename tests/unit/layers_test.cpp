// Chains of layers against the table that they were saved from.

#include <gmock/gmock.h>

#include <map>

#include "checkpoint/layer_chain.h"
#include "checkpoint/snapshot.h"
#include "store/table/table_shard.h"
#include "tests/sim/memory_files.h"

namespace shardwell::test {
namespace {

using checkpoint::BlockInfo;
using checkpoint::LayeredTable;
using checkpoint::OpenLayer;

/// The age and the value of each key.
using Entries = std::map<store::Key, std::pair<std::uint32_t, wire::Bytes>>;

Entries entries_of(const LayeredTable& table, std::uint32_t array) {
  Entries entries;
  for (LayeredTable::Cursor cursor(table, array); const auto entry = cursor.next();)
    entries[entry->key] = {entry->age, {entry->value.begin(), entry->value.end()}};
  return entries;
}

/// A table under random steps, and a chain that it is saved to.
class ChainedTable {
 public:
  static constexpr std::size_t kWidth = 3;
  static constexpr std::uint64_t kIds = 400;

  explicit ChainedTable(std::uint64_t seed)
      : random_(seed),
        spec_(store::table_spec(
            "items", kWidth,
            {.optimizer = Adagrad{},
             .admit_after = random_.one_in(3) ? 2U : 1U,
             .evict_after = random_.one_in(3) ? 40U : 0U,
             .evict_when_full = random_.one_in(3),
             .storage = random_.one_in(3) ? Storage::bfloat16 : Storage::float32})),
        budget_{spec_.config.retention.evict_when_full ? 2 * store::KeyIndex::kLeafBytes + 4000
                                                       : ~std::uint64_t{0}},
        shard_(spec_, seed, budget_) {}

  void step() {
    std::vector<store::Key> chosen(random_.between(1, random_.one_in(30) ? 100 : 8));
    for (store::Key& key : chosen) key = row_key(random_.below(kIds));
    store::UniqueKeys unique;
    unique.assign(chosen);
    const std::span<const store::Key> keys = unique.keys();
    if (++steps_; random_.one_in(8)) {
      shard_.erase(keys);
    } else {
      std::vector notes(keys.size(), store::RowMetadata{1});
      if (random_.one_in(2)) shard_.prepare(keys, notes);
      shard_.update(
          std::array{store::SparseRows{keys, notes, random_.floats(keys.size() * kWidth)}},
          {store::rule_for(spec_.config, steps_, steps_)}, threads_);
    }
    shard_.end_step();
  }

  /// Merges a random number of small slices, which leaves most merges unfinished for a save or two.
  void merge() {
    for (std::uint64_t slices = random_.below(4); slices > 0 && chain_.merge(files_, 1); --slices) {
    }
  }

  std::vector<OpenLayer> save() {
    std::array<store::ShardImage, 1> image{shard_.take_changes()};
    if (random_.one_in(2)) snapshot_.take(image, threads_);
    return store_in(chain_, std::get<store::TableImage>(image[0]));
  }

  std::vector<OpenLayer> save_all() {
    checkpoint::LayerChain fresh("/whole", ++drafts_, 0);
    return store_in(fresh, shard_.image());
  }

  std::vector<float> row(store::Key key) {
    std::vector<float> values(kWidth);
    shard_.read({&key, 1}, false, values.data(), nullptr, threads_);
    return values;
  }

 private:
  std::vector<OpenLayer> store_in(checkpoint::LayerChain& chain, const store::TableImage& image) {
    const checkpoint::Path draft = "/draft-" + std::to_string(++drafts_);
    files_.create(draft / "part-0")->finish();
    chain.add(files_, std::array{checkpoint::LayerChain::Table{spec_.name, image}});
    std::vector<OpenLayer> layers;
    for (const wire::LayerInfo& layer : chain.link_into(files_, draft)) {
      layers.push_back({layer, std::make_shared<checkpoint::PartReader>(files_, draft / layer.file,
                                                                        layer.seal)});
    }
    return layers;
  }

  Random random_;
  store::VariableSpec spec_;
  store::MemoryBudget budget_;
  store::TableShard shard_;
  store::TaskRunner threads_;
  MemoryFiles files_{"/job"};
  checkpoint::LayerChain chain_{"/job", 0, 0};
  checkpoint::Snapshot snapshot_;
  std::uint64_t steps_ = 0;
  std::uint64_t drafts_ = 0;
};

TEST(LayerChain, ReadsAsACompleteSaveDoesThroughEvictionsAndMerges) {
  std::size_t longest = 0;
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    ChainedTable table(seed);
    for (int save = 0; save < 60; ++save) {
      for (int step = 0; step < 3; ++step) table.step();
      const std::vector<OpenLayer> chain = table.save();
      const std::vector<OpenLayer> whole = table.save_all();
      table.merge();
      longest = std::max(longest, chain.size());

      const LayeredTable layered(chain, "items");
      const LayeredTable expected(whole, "items");
      ASSERT_TRUE(layered.is_complete());
      for (const std::uint32_t array : {BlockInfo::kRows, BlockInfo::kOccurrences})
        ASSERT_EQ(entries_of(layered, array), entries_of(expected, array));
      ASSERT_EQ(layered.count_rows(), expected.count_rows());
      for (std::uint64_t id = 0; id < ChainedTable::kIds; id += 7) {
        std::vector<float> row(ChainedTable::kWidth);
        static_cast<void>(layered.read_row(row_key(id), row));
        ASSERT_EQ(row, table.row(row_key(id)));
      }
    }
  }
  EXPECT_GT(longest, 4U);
  EXPECT_LT(longest, 30U);  // Without merges it would near 60.
}

}  // namespace
}  // namespace shardwell::test
