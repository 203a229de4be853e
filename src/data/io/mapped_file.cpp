#include "data/io/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "data/io/data_files.h"

namespace shardwell::data {

MappedFile::MappedFile(const std::filesystem::path& path) {
  std::error_code error;
  const std::size_t bytes = std::filesystem::file_size(path, error);
  if (error) bad_input(path, error.message());
  if (bytes == 0) return;

  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);  // NOLINT(*-vararg)
  void* const memory = file < 0 ? MAP_FAILED : mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file, 0);
  error.assign(errno, std::generic_category());
  if (file >= 0) close(file);
  if (memory == MAP_FAILED) bad_input(path, error.message());
  memory_ = {static_cast<std::byte*>(memory), Unmap{bytes}};
}

void MappedFile::Unmap::operator()(std::byte* memory) const noexcept { munmap(memory, bytes); }

}  // namespace shardwell::data
