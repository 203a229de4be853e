#include "cluster/secret.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

#include "shardwell/error.h"

namespace shardwell::cluster {
namespace {

namespace fs = std::filesystem;

// A recorded handshake allows offline guessing.
constexpr std::size_t kShortestSecret = 16;
constexpr std::size_t kLongestSecret = 4096;
constexpr std::string_view kHowToMake = "Make one with: openssl rand -hex 32";

[[noreturn]] void fail_on(const fs::path& path, std::string_view action) {
  throw Error(ErrorCategory::usage,
              fmt::format("cannot {} the secret in {}: {}", action, path.string(),
                          std::generic_category().message(errno)));
}

/// Strips the byte-order mark and white space that editors and `echo` add.
std::string cleaned(std::string_view text, std::string_view source) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  if (text.size() >= kShortestSecret && text.size() <= kLongestSecret) return std::string(text);
  throw Error(ErrorCategory::usage,
              fmt::format("the secret in {} must have {} to {} characters. {}", source,
                          kShortestSecret, kLongestSecret, kHowToMake));
}

std::string read_secret(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(2 * kLongestSecret, '\0');
  if (!file.is_open() || file.read(text.data(), std::ssize(text)).bad()) fail_on(path, "read");
  text.resize(static_cast<std::size_t>(file.gcount()));
  if ((fs::status(path).permissions() & fs::perms::others_read) != fs::perms::none) {
    throw Error(
        ErrorCategory::usage,
        fmt::format("every user can read the secret in {}. Give that file the mode 600 with "
                    "chmod, or on Kubernetes a defaultMode of 0440 and an fsGroup",
                    path.string()));
  }
  return cleaned(text, path.string());
}

fs::path own_secret_path(const Environment& environment) {
  if (const auto folder = environment("XDG_CONFIG_HOME"))
    return fs::path(*folder) / "shardwell/secret";
  const passwd* const user = getpwuid(geteuid());  // NOLINT(concurrency-mt-unsafe): at start-up.
  return fs::path(environment("HOME").value_or(user != nullptr ? user->pw_dir : "/")) /
         ".config/shardwell/secret";
}

// A link makes it appear whole, and lets only the first of several processes make it.
void make_secret(const fs::path& path) {
  std::error_code told_below;
  fs::create_directories(path.parent_path(), told_below);
  std::array<std::uint8_t, 32> random{};
  std::string draft = path.string() + ".XXXXXX";
  const int file = getentropy(random.data(), random.size()) == 0 ? mkstemp(draft.data()) : -1;
  if (file < 0) fail_on(path, "make");
  const std::string text = fmt::format("{:02x}\n", fmt::join(random, ""));
  const bool is_made = write(file, text.data(), text.size()) == std::ssize(text) &&
                       fsync(file) == 0 &&
                       (link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
  const int cause = errno;
  close(file);
  unlink(draft.c_str());
  errno = cause;
  if (!is_made) fail_on(path, "make");
}

}  // namespace

std::string find_secret(const std::optional<std::string>& file, std::span<const HostPort> addresses,
                        const Environment& environment) {
  if (file) return read_secret(*file);
  if (const auto text = environment("SHARDWELL_SECRET")) return cleaned(*text, "SHARDWELL_SECRET");
  if (const auto path = environment("SHARDWELL_SECRET_FILE")) return read_secret(*path);
  if (const auto open = std::ranges::find_if_not(addresses, &HostPort::is_loopback);
      open != addresses.end()) {
    throw Error(ErrorCategory::usage,
                fmt::format("{} is not on loopback, so servers and workers need a shared secret, "
                            "in --secret-file, SHARDWELL_SECRET_FILE or SHARDWELL_SECRET. {}",
                            open->text(), kHowToMake));
  }

  const fs::path path = own_secret_path(environment);
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) {
    make_secret(path);
  } else if (status.st_uid != geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    throw Error(
        ErrorCategory::usage,
        fmt::format("other users can get at the secret in {}. Remove it, and a new one is made",
                    path.string()));
  }
  return read_secret(path);
}

}  // namespace shardwell::cluster
