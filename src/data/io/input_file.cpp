#include "data/io/input_file.h"

#include <fmt/format.h>
#include <zlib.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "shardwell/error.h"

namespace shardwell::data {

void bad_input(const std::filesystem::path& path, std::string_view what) {
  throw Error(ErrorCategory::input, fmt::format("{}: {}", path.string(), what));
}

void bad_row(const std::filesystem::path& path, const BadRow& bad) {
  throw Error(ErrorCategory::input, fmt::format("{} {}", path.string(), bad.describe()));
}

InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), file_(gzopen(path_.c_str(), "rbe")) {
  if (!file_) bad_input(path_, std::generic_category().message(errno));
  gzbuffer(file_.get(), 1U << 16U);
}

std::size_t InputFile::read(std::span<std::byte> into) {
  const std::size_t count = gzfread(into.data(), 1, into.size(), file_.get());
  int code = Z_OK;
  gzerror(file_.get(), &code);
  if (code == Z_ERRNO) bad_input(path_, std::generic_category().message(errno));
  if (code == Z_BUF_ERROR) bad_input(path_, "the gzip file is cut off. Copy or download it again");
  if (code != Z_OK) bad_input(path_, "the gzip file is damaged. Copy or download it again");
  return count;
}

void InputFile::seek(std::uint64_t offset) {
  static_cast<void>(is_packed());  // Until zlib has looked, it would read its way there.
  if (gzseek(file_.get(), static_cast<z_off_t>(offset), SEEK_SET) < 0) {
    bad_input(path_, std::generic_category().message(errno));
  }
}

bool InputFile::is_packed() const { return gzdirect(file_.get()) == 0; }

void InputFile::Close::operator()(gzFile_s* file) const noexcept { gzclose_r(file); }

}  // namespace shardwell::data
