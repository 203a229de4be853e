#pragma once

#include <string_view>

#include "data/io/line_reader.h"

// Parses LIBSVM, and libffm, whose entries are `field:index:value`.

namespace shardwell::data {

enum class LineFormat : std::uint8_t { other, libsvm, weighted_libsvm };

/// Whether these lines are mostly of the form `label[:weight] index:value ...`. Throws a `BadRow`
/// if they are Vowpal Wabbit's.
[[nodiscard]] LineFormat line_format_of(std::string_view text);

/// An index is any 64-bit number, and is the row's id as it stands. `qid:` and `# comments` are
/// passed over. Without `has_weights`, a line may lack its label.
class LibsvmReader final : public RowReader {
 public:
  LibsvmReader(LineReader lines, bool has_weights)
      : lines_(std::move(lines)), has_weights_(has_weights) {}

  bool next(Row& row) override;
  [[nodiscard]] TextPosition end() const override { return lines_.position(); }

 private:
  void take_label(std::string_view word, Row& row) const;

  LineReader lines_;
  bool has_weights_;
};

}  // namespace shardwell::data
