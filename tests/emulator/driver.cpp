// The calls of libcuda.so.1 that shardwell makes. There is none that tells the time.
// CUDA_VISIBLE_DEVICES picks among eight GPUs, by number.

#include <cuda.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <utility>
#include <vector>

#include "tests/emulator/driver.h"
#include "tests/emulator/grid.h"
#include "tests/emulator/hooks.h"
#include "tests/emulator/machine.h"

using namespace shardwell::emulator;

struct CUctx_st {};
struct CUmod_st {};

struct CUevent_st {
  Stream::Mark mark;
  bool was_asked = false;
};

namespace {

std::array<CUctx_st, 8> contexts;
CUmod_st the_module;

void* address(CUdeviceptr pointer) { return std::bit_cast<void*>(pointer); }

/// Makes a call that needs a current context.
template <class Call>
CUresult in_context(Call call) {
  auto lock = enter();
  if (current_gpu() < 0) return CUDA_ERROR_INVALID_CONTEXT;
  if constexpr (std::is_void_v<decltype(call(lock))>) {
    call(lock);
    return CUDA_SUCCESS;
  } else {
    return call(lock) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult free_memory(void* memory) {
  return in_context([&](auto& lock) {
    Stream::await_all(lock);
    return release(memory);
  });
}

}  // namespace

const std::vector<int>& shardwell::emulator::visible_gpus() {
  static const std::vector<int> gpus = [] {
    const char* const chosen = std::getenv("CUDA_VISIBLE_DEVICES");  // NOLINT(*-mt-unsafe)
    std::istringstream list(chosen != nullptr ? chosen : "0,1,2,3,4,5,6,7");
    std::vector<int> numbers;
    for (int number = 0; list >> number && number >= 0; list.ignore()) numbers.push_back(number);
    return numbers;
  }();
  return gpus;
}

// NOLINTBEGIN(*-inconsistent-declaration-parameter-name)
CUresult cuInit(unsigned /*flags*/) {
  return visible_gpus().empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_INVALID_CONTEXT ? "no context is current" : "an argument is invalid";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = static_cast<int>(visible_gpus().size());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return ordinal >= 0 && ordinal < std::ssize(visible_gpus()) ? CUDA_SUCCESS
                                                              : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int room, CUdevice /*device*/) {
  std::strncpy(name, "emulator", static_cast<std::size_t>(room));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  *uuid = {{static_cast<char>(visible_gpus().at(static_cast<std::size_t>(device)))}};
  return CUDA_SUCCESS;
}

// With SHARDWELL_EMULATOR_MIG, all GPUs are instances of one card.
CUresult cuDeviceGetPCIBusId(char* id, int room, CUdevice device) {
  const bool is_instance = std::getenv("SHARDWELL_EMULATOR_MIG") != nullptr;  // NOLINT(*-mt-unsafe)
  const int card = is_instance ? 0 : visible_gpus().at(static_cast<std::size_t>(device));
  std::strncpy(id, std::to_string(card).c_str(), static_cast<std::size_t>(room));
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  thread_local CUstreamCaptureMode own = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::swap(own, *mode);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* /*value*/, CUdevice_attribute /*which*/, CUdevice /*device*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = &contexts.at(static_cast<std::size_t>(device));
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = current_gpu() < 0 ? nullptr : contexts.data() + current_gpu();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current_gpu() = context == nullptr ? -1 : static_cast<int>(context - contexts.data());
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return in_context([&](auto&) { *device = current_gpu(); });
}

CUresult cuCtxGetStreamPriorityRange(int* lowest, int* highest) {
  return in_context([&](auto&) { *lowest = *highest = 0; });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  constexpr std::uint32_t kFatbinMagic = 0xBA55ED50;
  *module = &the_module;
  return in_context(
      [&](auto&) { return std::memcmp(image, &kFatbinMagic, sizeof kFatbinMagic) == 0; });
}

CUresult cuModuleUnload(CUmodule /*module*/) {
  return in_context([](auto&) {});
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule /*module*/, const char* name) {
  *function = reinterpret_cast<CUfunction>(const_cast<Kernel*>(find_kernel(name)));
  return in_context([&](auto&) { return *function != nullptr; });
}

CUresult cuMemAlloc(CUdeviceptr* pointer, std::size_t bytes) {
  const CUresult result = in_context([&](auto&) {
    *pointer = reinterpret_cast<CUdeviceptr>(allocate(Space::device, bytes));
    return bytes > 0;
  });
  return result == CUDA_SUCCESS && *pointer == 0 ? CUDA_ERROR_OUT_OF_MEMORY : result;
}

CUresult cuMemHostAlloc(void** memory, std::size_t bytes, unsigned /*flags*/) {
  return in_context([&](auto&) { *memory = allocate(Space::pinned, bytes); });
}

CUresult cuMemFree(CUdeviceptr pointer) { return free_memory(address(pointer)); }
CUresult cuMemFreeHost(void* memory) { return free_memory(memory); }

// As under HMM, even pageable memory has a device pointer.
CUresult cuPointerGetAttribute(void* value, CUpointer_attribute which, CUdeviceptr pointer) {
  return in_context([&](auto&) {
    if (which == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) {
      *static_cast<CUdeviceptr*>(value) = pointer;
      return true;
    }
    const Space space = space_of(address(pointer));
    if (which != CU_POINTER_ATTRIBUTE_MEMORY_TYPE || space == Space::pageable) return false;
    *static_cast<unsigned*>(value) =
        space == Space::device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
    return true;
  });
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int /*priority*/) {
  return in_context([&](auto&) {
    *stream = static_cast<CUstream>(Stream::make());
    return flags == CU_STREAM_NON_BLOCKING;
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return in_context([&](auto&) { Stream::destroy(stream); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return in_context([&](auto& lock) { Stream::mark(stream).await(lock); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  return in_context(
      [&](auto&) { Stream::of(stream)->queue([mark = event->mark] { return mark.reach(); }); });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return in_context([&](auto&) { *event = new CUevent_st; });
}

CUresult cuEventDestroy(CUevent event) {
  return in_context([&](auto&) { delete event; });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return in_context([&](auto&) { *event = {Stream::mark(stream)}; });
}

// The first answer is always no.
CUresult cuEventQuery(CUevent event) {
  const auto lock = enter();
  return std::exchange(event->was_asked, true) && event->mark.reach() ? CUDA_SUCCESS
                                                                      : CUDA_ERROR_NOT_READY;
}

// Pageable memory is read at once, and written before the call returns.
CUresult cuMemcpyAsync(CUdeviceptr to_pointer, CUdeviceptr from_pointer, std::size_t bytes,
                       CUstream stream) {
  return in_context([&, to = address(to_pointer), from = address(from_pointer)](auto& lock) {
    if (!is_whole(to, bytes) || !is_whole(from, bytes)) return false;
    if (space_of(from) == Space::pageable) {
      const auto* const first = static_cast<const std::byte*>(from);
      Stream::of(stream)->queue_on_device([to, staged = std::vector(first, first + bytes)] {
        std::memcpy(to, staged.data(), staged.size());
      });
    } else {
      Stream::of(stream)->queue_on_device([to, from, bytes] { std::memcpy(to, from, bytes); });
    }
    if (space_of(to) == Space::pageable) Stream::mark(stream).await(lock);
    return true;
  });
}

CUresult cuMemsetD32Async(CUdeviceptr pointer, unsigned word, std::size_t count, CUstream stream) {
  return in_context([&, to = static_cast<unsigned*>(address(pointer))](auto&) {
    if (space_of(to) == Space::pageable || !is_whole(to, count * sizeof word)) return false;
    Stream::of(stream)->queue_on_device([to, count, word] { std::fill_n(to, count, word); });
    return true;
  });
}

EmulatorCounts* shardwell_emulator_counts() {
  static EmulatorCounts counts;
  return &counts;
}

void shardwell_emulator_hold(void* stream, const std::atomic<bool>* is_held) {
  const auto lock = enter();
  Stream::of(stream)->queue([is_held] { return !*is_held; });
}

// SHARDWELL_EMULATOR_BROKEN names a kernel that does nothing.
CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z,
                        unsigned shared_bytes, CUstream stream, void** arguments,
                        void** /*extra*/) {
  ++shardwell_emulator_counts()->launches;
  return in_context([&](auto&) {
    const auto& kernel = *reinterpret_cast<const Kernel*>(function);
    if (blocks == 0 || blocks >= 1U << 31U || threads == 0 || threads > 1024 || shared_bytes != 0 ||
        blocks_y * blocks_z * threads_y * threads_z != 1 || kernel.argument_bytes > 32764) {
      return false;
    }
    const char* const broken = std::getenv("SHARDWELL_EMULATOR_BROKEN");  // NOLINT(*-mt-unsafe)
    if (broken != nullptr && kernel.name == broken) return true;
    const auto* const first = static_cast<const std::byte*>(*arguments);
    Stream::of(stream)->queue_on_device(
        [&kernel, blocks, threads, copy = std::vector(first, first + kernel.argument_bytes)] {
          run_grid(blocks, threads, [&] { kernel.run(copy.data()); });
        });
    return true;
  });
}
// NOLINTEND(*-inconsistent-declaration-parameter-name)
