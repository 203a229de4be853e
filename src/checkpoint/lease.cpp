#include "checkpoint/lease.h"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <climits>
#include <fstream>
#include <optional>
#include <random>
#include <set>
#include <sstream>
#include <thread>

#include "checkpoint/file_system.h"
#include "shardwell/error.h"
#include "store/file_descriptor.h"

namespace shardwell::checkpoint {
namespace {

using namespace std::chrono_literals;

constexpr auto kGlance = 100ms;
// The ranks of a killed launcher take a moment to follow it.
constexpr auto kTimeToDie = 3s;

/// The content of a lease file.
struct LeaseHolder {
  std::uint64_t heartbeat = 0;
  std::uint64_t token = 0;
  std::string host;
  std::string pid_space;  // Equal for processes that can look each other up.
  std::string pid;
  std::string birth;

  friend bool operator==(const LeaseHolder&, const LeaseHolder&) = default;
};

Path claim_path(const Path& folder, std::uint64_t number) {
  return folder / fmt::format("claim-{}", number);
}

std::set<std::uint64_t> claims_in(const Path& folder) {
  std::set<std::uint64_t> numbers;
  for (const std::string& name : PosixFileSystem().list(folder)) {
    std::uint64_t number = 0;
    std::from_chars(name.data() + name.rfind('-') + 1, name.data() + name.size(), number);
    if (claim_path({}, number) == name) numbers.insert(number);
  }
  return numbers;
}

/// Each look opens the file anew, which makes NFS ask its server.
std::optional<LeaseHolder> holder_of(const Path& lease) {
  std::ifstream file(lease);
  if (!file) return std::nullopt;
  LeaseHolder holder;
  file >> holder.heartbeat >> holder.token >> holder.host >> holder.pid_space >> holder.pid >>
      holder.birth;
  return holder;
}

/// When a process started, which tells it from a later one of the same id. Empty if it is dead.
std::string birth_of(const std::string& pid) {
  constexpr int kFieldsToStartTime = 19;  // From the state, as proc(5) lists them.
  std::string line;
  std::getline(std::ifstream("/proc/" + pid + "/stat"), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string word;
  if (!(fields >> word) || word == "Z" || word == "X") return {};
  for (int field = 0; field < kFieldsToStartTime; ++field) fields >> word;
  return word;
}

const LeaseHolder& this_process() {
  static const LeaseHolder self = [] {
    std::array<char, HOST_NAME_MAX + 2> host{'?'};
    gethostname(host.data(), host.size() - 1);
    std::string boot;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
    std::error_code ignored;
    const std::string pid = std::to_string(getpid());
    return LeaseHolder{
        0,
        0,
        host.data(),
        boot + "/" + std::filesystem::read_symlink("/proc/self/ns/pid", ignored).string(),
        pid,
        birth_of(pid)};
  }();
  return self;
}

std::uint64_t random_token() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>(1)(source);
}

/// The holder of a lease, if it is alive.
std::optional<LeaseHolder> live_holder(const Path& lease, std::chrono::milliseconds expiry) {
  const std::optional<LeaseHolder> first = holder_of(lease);
  if (!first) return std::nullopt;
  const bool is_here = first->pid_space == this_process().pid_space && !first->birth.empty();
  for (auto waited = 0ms; waited < (is_here ? kTimeToDie : expiry); waited += kGlance) {
    if (is_here && birth_of(first->pid) != first->birth) return std::nullopt;
    std::this_thread::sleep_for(kGlance);
    if (auto now = holder_of(lease); !now || (!is_here && now != first)) return now;
  }
  return is_here ? first : std::nullopt;
}

}  // namespace

Lease::Lease(Path folder, std::chrono::milliseconds expiry)
    : folder_(std::move(folder)), token_(random_token()) {
  const std::string out = folder_.parent_path().string();
  const auto cannot_write = [&](int code) {
    return Error(ErrorCategory::usage, fmt::format("cannot write results to {}: {}", out,
                                                   std::generic_category().message(code)));
  };
  for (;;) {
    std::error_code error;
    if (std::filesystem::create_directories(folder_, error); error)
      throw cannot_write(error.value());
    const std::set<std::uint64_t> claims = claims_in(folder_);
    number_ = claims.empty() ? 1 : *claims.rbegin() + 1;
    if (const auto holder = live_holder(claim_path(folder_, number_ - 1), expiry)) {
      throw Error(
          ErrorCategory::usage,
          fmt::format("{} is in use by a job that is still running (process {} on {}). Wait "
                      "for it, end it, or choose another folder",
                      out, holder->pid, holder->host));
    }
    if (claims_in(folder_) != claims) continue;
    if (write(O_CREAT | O_EXCL)) break;
    const int code = errno;
    if (code != EEXIST && code != ENOENT) {
      unlink(claim_path(folder_, number_).c_str());
      throw cannot_write(code);
    }
  }
  // The folder's own name must last too.
  fsync(store::FileDescriptor(out, O_RDONLY | O_DIRECTORY).get());
}

void Lease::renew() {
  ++heartbeat_;
  if (is_held(folder_, token_)) static_cast<void>(write(0));  // `check` tells of a loss.
}

// Remove dead runs' files first: until now they have kept others from reusing their numbers.
Lease::~Lease() {
  if (!is_held(folder_, token_)) return;
  for (std::uint64_t number = 1; number <= number_; ++number)
    unlink(claim_path(folder_, number).c_str());
  rmdir(folder_.c_str());  // If nothing was saved.
}

bool Lease::write(int flags) const {
  const LeaseHolder& self = this_process();
  const std::string text = fmt::format("{:020} {} {} {} {} {}\n", heartbeat_, token_, self.host,
                                       self.pid_space, self.pid, self.birth);
  store::FileDescriptor file(claim_path(folder_, number_), O_WRONLY | flags);
  return file.is_open() && ::write(file.get(), text.data(), text.size()) == std::ssize(text) &&
         file.close();
}

void Lease::check() const {
  if (is_held(folder_, token_)) return;
  throw Error(ErrorCategory::storage, fmt::format("{} has been taken by another run, or removed",
                                                  folder_.parent_path().string()));
}

bool Lease::is_held(const Path& folder, std::uint64_t token) try {
  const std::set<std::uint64_t> claims = claims_in(folder);
  const auto holder =
      claims.empty() ? std::nullopt : holder_of(claim_path(folder, *claims.rbegin()));
  return holder && holder->token == token;
} catch (const Error& /*unreadable*/) {
  return false;
}

}  // namespace shardwell::checkpoint
