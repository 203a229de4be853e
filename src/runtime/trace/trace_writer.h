#pragma once

#include <chrono>
#include <cstdint>
#include <fstream>
#include <string>
#include <string_view>

namespace shardwell::runtime {

/// Writes one process's spans in the JSON array form of the Trace Event Format, which Perfetto
/// opens even if a kill has cut it short. Times are those of the host's wall clock.
class TraceWriter {
 public:
  using Time = std::chrono::steady_clock::time_point;
  enum class Lane : std::uint8_t { worker, ps };

  /// A file that cannot be written is reported, and does not stop the job.
  TraceWriter(std::string path, std::uint32_t process, std::string_view title);

  void add(Lane lane, std::string_view name, Time begin, Time end);

  /// Moves the spans of another process's finished file into this one, if this host sees it.
  void absorb(const std::string& path);

  void finish();

 private:
  std::string path_;
  std::ofstream file_;
  std::uint32_t process_;
  std::chrono::nanoseconds to_wall_clock_;
  std::uint64_t spans_ = 0;
};

}  // namespace shardwell::runtime
