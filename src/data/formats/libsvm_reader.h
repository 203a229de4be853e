#pragma once

#include <string_view>

#include "data/formats/row.h"
#include "data/io/text_window.h"

// Parses the LIBSVM format.

namespace shardwell::data {

/// Whether these lines are mostly of the form `label index:value index:value ...`.
[[nodiscard]] bool looks_like_libsvm(std::string_view text);

/// An index is any 64-bit number, and is the row's id as it stands. `qid:` and `# comments` are
/// passed over, and a line may lack its label.
class LibsvmReader final : public RowReader {
 public:
  /// The window outlives the reader.
  explicit LibsvmReader(TextWindow& window) : window_(window) {}

  bool next(Row& row) override;
  [[nodiscard]] std::uint64_t line() const override { return line_; }

 private:
  TextWindow& window_;
  std::uint64_t line_ = 0;
};

}  // namespace shardwell::data
