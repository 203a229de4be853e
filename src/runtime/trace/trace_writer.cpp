#include "runtime/trace/trace_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "transport/endpoint.h"

namespace shardwell::runtime {
namespace {

constexpr std::uint64_t kMostSpans = 1'000'000;  // 80 MB.

/// Host names come from users, and this goes between the quotes of a JSON string.
std::string plain(std::string_view text) {
  std::string kept(text);
  std::ranges::replace_if(
      kept, [](char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; }, '?');
  return kept;
}

}  // namespace

// Every event has a line, and all but the first start with the comma.
TraceWriter::TraceWriter(std::string path, std::uint32_t process, std::string_view title)
    : path_(std::move(path)),
      process_(process),
      to_wall_clock_(std::chrono::system_clock::now().time_since_epoch() -
                     std::chrono::steady_clock::now().time_since_epoch()) {
  std::error_code ignored;
  create_directories(std::filesystem::path(path_).parent_path(), ignored);
  file_.open(path_);
  file_ << fmt::format(R"([{{"ph":"M","pid":{},"name":"process_name","args":{{"name":"{}"}}}})",
                       process, plain(title))
        << '\n';
  for (const auto& [lane, name] : {std::pair(1, "worker"), std::pair(2, "ps")}) {
    file_ << fmt::format(
                 R"(,{{"ph":"M","pid":{},"tid":{},"name":"thread_name","args":{{"name":"{}"}}}})",
                 process, lane, name)
          << '\n';
  }
}

void TraceWriter::add(Lane lane, std::string_view name, Time begin, Time end) {
  if (++spans_ > kMostSpans) return;
  const auto start = (begin.time_since_epoch() + to_wall_clock_).count() / 1000;
  const auto stop = (end.time_since_epoch() + to_wall_clock_).count() / 1000;
  file_ << fmt::format(R"(,{{"ph":"X","pid":{},"tid":{},"name":"{}","ts":{},"dur":{}}})", process_,
                       static_cast<int>(lane) + 1, name, start, stop - start)
        << '\n';
}

void TraceWriter::absorb(const std::string& path) {
  std::ifstream other(path);
  for (std::string line; std::getline(other, line) && line.size() > 1;)
    file_ << ',' << std::string_view(line).substr(1) << '\n';
  std::error_code ignored;
  if (file_.flush()) std::filesystem::remove(path, ignored);
}

void TraceWriter::finish() {
  file_ << "]\n";
  file_.close();
  if (!file_) {
    transport::print_line("WARNING: the trace could not be written to " + path_);
  } else if (spans_ > kMostSpans) {
    transport::print_line(
        fmt::format("the trace has only the first {} spans of rank {}", kMostSpans, process_));
  }
}

}  // namespace shardwell::runtime
