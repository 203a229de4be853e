#pragma once

#include <cstddef>
#include <string>

namespace shardwell::transport {

/// Tells which ranks of this host have started, before MPI can. Each rank binds a name among the
/// abstract Unix sockets, which carries no traffic and disappears with its process.
class StartupProbe {
 public:
  /// `job` is the launcher's name for the job, and `place` this rank's among those of its host.
  StartupProbe(std::string job, std::size_t place);
  StartupProbe(const StartupProbe&) = delete;
  StartupProbe& operator=(const StartupProbe&) = delete;
  ~StartupProbe();

  [[nodiscard]] bool is_present(std::size_t place) const;

 private:
  std::string job_;
  int socket_;
};

}  // namespace shardwell::transport
