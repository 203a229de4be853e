#include <unistd.h>

#include <array>
#include <climits>

#include "transport/process_group.h"

namespace shardwell::transport {
namespace {

class SingleProcessGroup final : public ProcessGroup {
 public:
  [[nodiscard]] wire::Rank rank() const override { return 0; }
  [[nodiscard]] int size() const override { return 1; }
  [[nodiscard]] std::uint32_t host() const override { return 0; }
  [[nodiscard]] bool allows_background_calls() const override { return true; }

  [[nodiscard]] std::string host_name() const override {
    std::array<char, HOST_NAME_MAX + 1> name{};
    return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "localhost";
  }

  [[nodiscard]] std::vector<wire::Bytes> all_gather(const wire::Bytes& own) override {
    return {own};
  }

  [[nodiscard]] Routes connect(const wire::Roster& /*roster*/, Transport /*transport*/,
                               std::optional<std::size_t> /*window_bytes*/) override {
    return {.name = "in-process", .peers = std::vector<Routes::Peer>(1)};
  }

  void close() override {}
};

}  // namespace

std::unique_ptr<ProcessGroup> single_process_group() {
  return std::make_unique<SingleProcessGroup>();
}

}  // namespace shardwell::transport
