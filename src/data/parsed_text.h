#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "data/part_parser.h"
#include "data/workshop.h"

namespace shardwell::data {

/// The rows of some sources in order, parsed into files and mapped.
///
/// Each worker calls `parse_share`, `mend` and `open`, and waits for the others after each.
class ParsedText {
 public:
  struct Piece {
    Part part;
    const TextSource* source = nullptr;
    std::uint64_t first_line = 0;
    std::uint64_t first_row = 0;
  };

  struct Place {
    std::size_t piece = 0;
    std::uint64_t index = 0;
  };

  /// The workshop outlives the calls below.
  ParsedText(std::vector<TextSource> sources, ParseRules rules, const Workshop& workshop);

  /// Parses stretches that nobody has claimed, on the cores that this process may use.
  void parse_share() const;

  /// One worker parses again any part that is missing or began at the wrong place. On NFS a file
  /// must not be replaced once another host has mapped it.
  void mend() const;

  /// Maps the parts. Throws an input error for the first bad row.
  void open(const Narrator& say);

  /// Names the text and the rules, and the subfolder that has their parts.
  [[nodiscard]] const std::string& fingerprint() const { return fingerprint_; }
  [[nodiscard]] const std::filesystem::path& first_path() const {
    return sources_.front().file.path;
  }
  [[nodiscard]] std::span<const Piece> pieces() const { return pieces_; }
  [[nodiscard]] std::uint64_t rows() const { return rows_; }
  [[nodiscard]] Place locate(std::uint64_t row) const;

 private:
  [[nodiscard]] std::filesystem::path stem(std::size_t stretch) const {
    return folder_ / std::to_string(stretch);
  }
  [[nodiscard]] Part open_part(std::size_t stretch, std::uint64_t begin) const;

  std::vector<TextSource> sources_;
  ParseRules rules_;
  const Workshop& workshop_;
  std::vector<Stretch> stretches_;
  std::string fingerprint_;
  bool is_cached_ = false;
  std::filesystem::path folder_;
  std::vector<Piece> pieces_;
  std::vector<std::uint64_t> ends_;  // Of each piece's rows.
  std::uint64_t rows_ = 0;
};

}  // namespace shardwell::data
