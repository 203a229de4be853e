#include "checkpoint/layer_merge.h"

#include <utility>

#include "shardwell/error.h"

namespace shardwell::checkpoint {

LayerMerge::LayerMerge(FileSystem& files, Path folder, std::span<const wire::LayerInfo> inputs,
                       std::string name)
    : folder_(std::move(folder)),
      output_{std::move(name), {}, inputs.back().tables},
      writer_(files, folder_ / output_.file) {
  for (const wire::LayerInfo& input : inputs)
    inputs_.push_back(
        {input, std::make_shared<PartReader>(files, folder_ / input.file, input.seal)});
  for (wire::LayerTable& table : output_.tables)
    table.is_complete = LayeredTable(inputs_, table.name).is_complete();
}

bool LayerMerge::advance(FileSystem& files, std::uint64_t bytes) {
  if (output_.seal.bytes > 0) return verify(files, bytes);
  if (write(bytes)) {
    writer_.sync();
  } else {
    output_.seal = writer_.finish();
  }
  return true;
}

bool LayerMerge::write(std::uint64_t bytes) {
  constexpr std::uint32_t kStreamsPerTable = 2;  // Rows, and occurrences.
  for (const std::uint64_t enough = writer_.bytes() + bytes; writer_.bytes() < enough;) {
    if (!stream_) {
      const std::uint32_t table = streams_done_ / kStreamsPerTable;
      const std::uint32_t array = streams_done_ % kStreamsPerTable;
      if (table == output_.tables.size()) return false;
      stream_ = std::make_unique<Stream>(
          Stream{{LayeredTable(inputs_, output_.tables[table].name), array},
                 {writer_, table, array},
                 {writer_, table, BlockInfo::erasures_of(array)}});
    }
    if (const auto entry = stream_->cursor.next()) {
      (entry->is_erasure ? stream_->erasures : stream_->entries)
          .add(entry->key, entry->age, entry->value);
    } else {
      stream_->entries.flush();
      stream_->erasures.flush();
      stream_.reset();
      ++streams_done_;
    }
  }
  return true;
}

bool LayerMerge::verify(FileSystem& files, std::uint64_t bytes) try {
  if (!written_) written_.emplace(files, folder_ / output_.file, output_.seal);
  const std::span<const BlockInfo> blocks = written_->blocks();
  wire::Bytes buffer;
  for (std::uint64_t done = 0; done < bytes && blocks_verified_ < blocks.size(); ++blocks_verified_)
    done += written_->read(blocks[blocks_verified_], buffer).size();
  return blocks_verified_ < blocks.size();
} catch (const CorruptCheckpoint& damage) {
  throw Error(ErrorCategory::storage, damage.what());
}

}  // namespace shardwell::checkpoint
