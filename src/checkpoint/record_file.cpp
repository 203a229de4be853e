#include "checkpoint/record_file.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "shardwell/queue.h"

namespace shardwell::checkpoint {
namespace {

/// Comes before each record's bytes.
struct RecordHead {
  std::uint32_t source = 0;
  std::uint32_t holders = 0;
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;

  [[nodiscard]] std::uint64_t checksum_with(const std::string& record) const {
    const std::array<std::uint64_t, 3> words{source, holders,
                                             checksum_of(std::as_bytes(std::span(record)))};
    return checksum_of(std::as_bytes(std::span(words)));
  }
};

bool has_records(const Manifest& manifest) {
  return std::ranges::any_of(manifest.record_queues,
                             [](const auto& queue) { return queue.count > 0; });
}

/// Reads a file from its start, in large blocks.
class SequentialReader {
 public:
  SequentialReader(FileSystem& files, Path path)
      : path_(std::move(path)), file_(files.open(path_)) {
    if (!file_) throw CorruptCheckpoint(path_, "is missing");
  }

  void read(std::span<std::byte> into) {
    while (!into.empty()) {
      if (unread_.empty()) fill();
      const std::size_t count = std::min(into.size(), unread_.size());
      std::memcpy(into.data(), unread_.data(), count);
      into = into.subspan(count);
      unread_ = unread_.subspan(count);
    }
  }

 private:
  void fill() {
    block_.resize(std::min(BlockInfo::kMostBytes, file_->size() - offset_));
    if (block_.empty()) throw CorruptCheckpoint(path_, "is cut off");
    file_->read(offset_, block_);
    offset_ += block_.size();
    unread_ = block_;
  }

  Path path_;
  std::unique_ptr<FileSystem::ReadableFile> file_;
  std::uint64_t offset_ = 0;
  wire::Bytes block_;
  std::span<const std::byte> unread_;
};

}  // namespace

void write_records(FileSystem& files, const Path& checkpoint, const Manifest& manifest) {
  if (!has_records(manifest)) return;
  const auto file = files.create(checkpoint / "records");
  wire::Bytes block;
  const auto append = [&](std::span<const std::byte> bytes) {
    block.insert(block.end(), bytes.begin(), bytes.end());
  };
  for (const StoredRecordQueue& queue : manifest.record_queues) {
    for (const auto& [bytes, source, holders] : queue.records) {
      RecordHead head{source, holders, bytes->size()};
      head.checksum = head.checksum_with(*bytes);
      append(std::as_bytes(std::span(&head, 1)));
      append(std::as_bytes(std::span(*bytes)));
      if (block.size() < BlockInfo::kMostBytes) continue;
      file->append(block);
      block.clear();
    }
  }
  file->append(block);
  file->finish();
}

void read_records(FileSystem& files, const Path& checkpoint, const Manifest& manifest,
                  const std::function<void(std::size_t queue, StoredRecord record)>& take) {
  if (!has_records(manifest)) return;
  const Path path = checkpoint / "records";
  SequentialReader file(files, path);
  for (std::size_t queue = 0; queue < manifest.record_queues.size(); ++queue) {
    for (std::uint64_t i = 0; i < manifest.record_queues[queue].count; ++i) {
      RecordHead head;
      file.read(std::as_writable_bytes(std::span(&head, 1)));
      if (head.size > kMaxRecordBytes)
        throw CorruptCheckpoint(path, "has a record of an impossible size");
      std::string record(head.size, '\0');
      file.read(std::as_writable_bytes(std::span(record)));
      if (head.checksum != head.checksum_with(record))
        throw CorruptCheckpoint(path, "does not match its checksum");
      take(queue,
           {std::make_shared<const std::string>(std::move(record)), head.source, head.holders});
    }
  }
}

}  // namespace shardwell::checkpoint
