// Stands in for nccl.cpp in a build without NCCL's header.

#include "shardwell/error.h"
#include "transport/nccl/nccl.h"

namespace shardwell::transport {

void load_nccl() { throw Error(ErrorCategory::device, "this build has no NCCL support"); }

std::unique_ptr<Nccl> open_nccl(ProcessGroup& /*world*/, const wire::Roster& /*roster*/,
                                device::Gpu& /*gpu*/) {
  load_nccl();
  return nullptr;
}

}  // namespace shardwell::transport
