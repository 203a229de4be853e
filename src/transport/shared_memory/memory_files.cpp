#include "transport/shared_memory/memory_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <random>
#include <string>
#include <tuple>

#include "store/file_descriptor.h"
#include "transport/window_allocator.h"

namespace shardwell::transport {
namespace {

/// How another process finds a file. Its name is random, since the path means another file in
/// another PID namespace.
struct FileAddress {
  std::string path;
  std::string name;
  std::uint64_t bytes = 0;  // 0 if the file could not be made.
  static auto fields(auto& m) { return std::tie(m.path, m.name, m.bytes); }
};

std::uint64_t segment_bytes(std::size_t control, std::optional<std::size_t> arena) {
  const auto memory = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  rlimit file_size{};
  getrlimit(RLIMIT_FSIZE, &file_size);  // A larger file would raise SIGXFSZ.
  const std::uint64_t bytes =
      std::min(control + std::min(arena.value_or(memory), memory), file_size.rlim_cur);
  return bytes < control ? 0 : bytes;
}

/// Returns nothing if it cannot.
std::span<std::byte> map_file(const FileAddress& address) {
  std::error_code error;
  const std::string target = std::filesystem::read_symlink(address.path, error);
  if (address.bytes == 0 || !target.starts_with("/memfd:" + address.name)) return {};
  const store::FileDescriptor file(address.path, O_RDWR);
  if (!file.is_open()) return {};
  void* const memory =
      mmap(nullptr, address.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return {};
  return {static_cast<std::byte*>(memory), address.bytes};
}

}  // namespace

std::unique_ptr<MemoryFiles> MemoryFiles::create(ProcessGroup& world,
                                                 std::span<const wire::Rank> neighbours,
                                                 std::optional<std::size_t> arena_bytes) {
  const std::size_t control = HostSegments::control_bytes(neighbours.size());
  std::random_device random;
  FileAddress own{.path = {},
                  .name = fmt::format("shardwell-{:08x}{:08x}", random(), random()),
                  .bytes = segment_bytes(control, arena_bytes)};
  const store::FileDescriptor file(memfd_create(own.name.c_str(), MFD_CLOEXEC));
  own.path = fmt::format("/proc/{}/fd/{}", getpid(), file.get());
  if (ftruncate(file.get(), static_cast<off_t>(own.bytes)) != 0) own.bytes = 0;

  const std::vector<FileAddress> addresses = all_gather(world, own);
  auto files = std::make_unique<MemoryFiles>();
  bool has_all = true;
  for (const wire::Rank rank : neighbours) {
    const std::span<std::byte> segment = files->mappings_.emplace_back(map_file(addresses[rank]));
    has_all = has_all && !segment.empty() &&
              (rank != world.rank() || reserve_pages(segment.first(control)));
  }
  const std::vector<std::uint8_t> outcomes = all_gather(world, static_cast<std::uint8_t>(has_all));
  return std::ranges::count(outcomes, 0) == 0 ? std::move(files) : nullptr;
}

MemoryFiles::~MemoryFiles() {
  for (const std::span<std::byte> mapping : mappings_) {
    if (!mapping.empty()) munmap(mapping.data(), mapping.size());
  }
}

}  // namespace shardwell::transport
