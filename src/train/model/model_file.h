#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <span>
#include <vector>

#include "shardwell/table.h"
#include "train/model/safetensors.h"
#include "train/model/trained_model.h"

// model.safetensors, as docs/model.md describes it.

namespace shardwell::train {

inline constexpr const char* kModelFile = "model.safetensors";

/// Streams the tables from their ps ranks, which must hold still.
void write_model(const std::filesystem::path& path, const ModelMetadata& facts, Mlp::Layers layers,
                 std::span<const Table> tables);

/// A table's rows in a mapped file.
struct StoredTable {
  std::span<const std::uint64_t> ids;  ///< By ascending `row_key`.
  std::span<const float> rows;

  /// Copies each id's row, or zeros.
  void lookup(std::span<const std::uint64_t> wanted, std::span<float> into) const;
};

/// A model file, mapped. Only the dense layers are read at once.
class StoredModel final : public TrainedModel {
 public:
  /// Throws an input error that says what is wrong with the file.
  explicit StoredModel(const std::filesystem::path& path);

  [[nodiscard]] const ModelMetadata& facts() const override { return metadata_; }
  [[nodiscard]] Mlp::Layers layers() const override { return layers_; }
  void lookup(std::string_view table, std::span<const std::uint64_t> ids,
              std::span<float> rows) const override {
    (table == kWideTable ? wide_table_ : embeddings_).lookup(ids, rows);
  }
  [[nodiscard]] const StoredTable& wide_table() const { return wide_table_; }
  [[nodiscard]] const StoredTable& embeddings() const { return embeddings_; }

 private:
  SafetensorsFile file_;
  ModelMetadata metadata_;
  std::deque<Matrix> weights_;
  std::vector<Layer<const float>> layers_;
  StoredTable wide_table_;
  StoredTable embeddings_;
};

}  // namespace shardwell::train
