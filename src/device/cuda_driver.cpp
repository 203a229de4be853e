#include <cuda.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <thread>

#include "device/driver.h"
#include "device/library.h"
#include "kernels/cuda/arguments.h"
#include "shardwell/error.h"

// The compiled kernels/cuda/module.cu.
extern "C" const std::byte shardwell_cuda_module;

namespace shardwell::device {
namespace {

// NOLINTNEXTLINE(*-macro-usage)
#define SHARDWELL_NAME(name, Arguments) #name,
constexpr std::array kKernelNames{SHARDWELL_KERNELS(SHARDWELL_NAME)};

struct CudaApi {
  SharedLibrary library{"NVIDIA's driver", "libcuda.so.1"};
  SHARDWELL_IMPORT(cuInit);
  SHARDWELL_IMPORT(cuDriverGetVersion);
  SHARDWELL_IMPORT(cuGetErrorString);
  SHARDWELL_IMPORT(cuDeviceGetCount);
  SHARDWELL_IMPORT(cuDeviceGet);
  SHARDWELL_IMPORT(cuDeviceGetName);
  SHARDWELL_IMPORT(cuDeviceGetUuid_v2);  // The first version is the same for all MIG instances.
  SHARDWELL_IMPORT(cuDeviceGetPCIBusId);
  SHARDWELL_IMPORT(cuDeviceGetAttribute);
  SHARDWELL_IMPORT(cuDevicePrimaryCtxRetain);
  SHARDWELL_IMPORT(cuCtxGetCurrent);
  SHARDWELL_IMPORT(cuCtxSetCurrent);
  SHARDWELL_IMPORT(cuCtxGetDevice);
  SHARDWELL_IMPORT(cuCtxGetStreamPriorityRange);
  SHARDWELL_IMPORT(cuThreadExchangeStreamCaptureMode);
  SHARDWELL_IMPORT(cuModuleLoadData);
  SHARDWELL_IMPORT(cuModuleUnload);
  SHARDWELL_IMPORT(cuModuleGetFunction);
  SHARDWELL_IMPORT(cuMemAlloc);
  SHARDWELL_IMPORT(cuMemFree);
  SHARDWELL_IMPORT(cuMemHostAlloc);
  SHARDWELL_IMPORT(cuMemFreeHost);
  SHARDWELL_IMPORT(cuPointerGetAttribute);
  SHARDWELL_IMPORT(cuStreamCreateWithPriority);
  SHARDWELL_IMPORT(cuStreamDestroy);
  SHARDWELL_IMPORT(cuStreamSynchronize);
  SHARDWELL_IMPORT(cuStreamWaitEvent);
  SHARDWELL_IMPORT(cuEventCreate);
  SHARDWELL_IMPORT(cuEventDestroy);
  SHARDWELL_IMPORT(cuEventRecord);
  SHARDWELL_IMPORT(cuEventQuery);
  SHARDWELL_IMPORT(cuMemcpyAsync);
  SHARDWELL_IMPORT(cuMemsetD32Async);
  SHARDWELL_IMPORT(cuLaunchKernel);

  void check(CUresult result, const char* doing) const {
    if (result == CUDA_SUCCESS) return;
    const char* text = nullptr;
    cuGetErrorString(result, &text);
    throw Error(ErrorCategory::device, fmt::format("CUDA failed {}: {} (error {})", doing,
                                                   text != nullptr ? text : "?", int{result}));
  }

  [[nodiscard]] CUdevice device(int ordinal) const {
    CUdevice found = 0;
    check(cuDeviceGet(&found, ordinal), "to find a GPU");
    return found;
  }

  [[nodiscard]] CUcontext current_context() const noexcept {
    CUcontext current = nullptr;
    cuCtxGetCurrent(&current);
    return current;
  }
};

const CudaApi& started_cuda() {
  static const CudaApi cuda;
  int version = 0;
  cuda.check(cuda.cuDriverGetVersion(&version), "to tell its version");
  const int needed = std::max(12010, CUDA_VERSION / 1000 * 1000);  // 12.1 brought large arguments.
  if (version < needed) {
    throw Error(
        ErrorCategory::device,
        fmt::format("NVIDIA's driver is for CUDA {}.{}, and this build needs one for {}.{}",
                    version / 1000, version % 1000 / 10, needed / 1000, needed % 1000 / 10));
  }
  const CUresult result = cuda.cuInit(0);
  if (result == CUDA_ERROR_NO_DEVICE) {
    throw Error(ErrorCategory::device,
                "CUDA shows it no GPU. See CUDA_VISIBLE_DEVICES, and under Slurm --gpus-per-node");
  }
  cuda.check(result, "to start");
  return cuda;
}

CUdeviceptr pointer(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

/// Makes a context current for as long as it lives. If that fails, so does the call that follows.
/// It also relaxes the thread's capture mode, or a query of ours would spoil any graph that the
/// program is capturing.
class InContext {
 public:
  InContext(const CudaApi& cuda, CUcontext context)
      : cuda_(cuda), before_(cuda.current_context()), switches_(before_ != context) {
    if (switches_) cuda.cuCtxSetCurrent(context);
    cuda.cuThreadExchangeStreamCaptureMode(&capture_mode_);
  }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    cuda_.cuThreadExchangeStreamCaptureMode(&capture_mode_);
    if (switches_) cuda_.cuCtxSetCurrent(before_);
  }

  const CudaApi* operator->() const { return &cuda_; }

 private:
  const CudaApi& cuda_;
  CUcontext before_;
  bool switches_;
  CUstreamCaptureMode capture_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

// The primary context is never released: that could destroy it under the program's own buffers.
class CudaDriver final : public Driver {
 public:
  explicit CudaDriver(int ordinal) : device_(cuda_.device(ordinal)) {
    cuda_.check(cuda_.cuDevicePrimaryCtxRetain(&context_, device_), "to open the GPU");
    const CUresult loaded = api()->cuModuleLoadData(&module_, &shardwell_cuda_module);
    if (loaded == CUDA_ERROR_NO_BINARY_FOR_GPU || loaded == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
      throw Error(ErrorCategory::device,
                  fmt::format("this build has no kernels for the {}. Configure it with "
                              "-DSHARDWELL_CUDA_ARCHITECTURES={}{}",
                              name(), attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                              attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)));
    }
    cuda_.check(loaded, "to load our kernels");
    // A kernel that is loaded at its first launch may wait for the GPU, and so for NCCL's peers.
    for (std::size_t i = 0; i < kernels_.size(); ++i) {
      cuda_.check(api()->cuModuleGetFunction(&kernels_.at(i), module_, kKernelNames.at(i)),
                  "to load a kernel");
    }
  }
  CudaDriver(const CudaDriver&) = delete;
  CudaDriver& operator=(const CudaDriver&) = delete;
  ~CudaDriver() override {
    api()->cuModuleUnload(module_);
    if (made_current_on_ == std::this_thread::get_id()) cuda_.cuCtxSetCurrent(nullptr);
  }

  [[nodiscard]] std::string name() const override {
    std::array<char, 256> text{};
    cuda_.check(cuda_.cuDeviceGetName(text.data(), text.size() - 1, device_), "to name the GPU");
    return text.data();
  }

  void make_current() override {
    CUcontext chosen = cuda_.current_context();
    if (chosen == context_) return;
    if (chosen != nullptr) {
      throw Error(ErrorCategory::device,
                  "the program has made a CUDA context of its own current. Use the GPU's primary "
                  "one, as the runtime API does");
    }
    cuda_.check(cuda_.cuCtxSetCurrent(context_), "to select the GPU");
    made_current_on_ = std::this_thread::get_id();
  }

  void with_context(const std::function<void()>& calls) const override {
    const InContext scope = api();
    calls();
  }

  [[nodiscard]] std::byte* allocate(Space space, std::size_t bytes) const override {
    CUdeviceptr on_gpu = 0;
    void* on_host = nullptr;
    const CUresult result = space == Space::gpu
                                ? api()->cuMemAlloc(&on_gpu, bytes)
                                : api()->cuMemHostAlloc(&on_host, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      throw Error(ErrorCategory::storage,
                  fmt::format("there is no room for {:.1f} MiB more of {} memory",
                              static_cast<double>(bytes) * 0x1p-20,
                              space == Space::gpu ? "GPU" : "pinned"));
    }
    cuda_.check(result, "to allocate memory");
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return static_cast<std::byte*>(space == Space::gpu ? reinterpret_cast<void*>(on_gpu) : on_host);
  }

  void free(Space space, std::byte* memory) const noexcept override {
    space == Space::gpu ? api()->cuMemFree(pointer(memory)) : api()->cuMemFreeHost(memory);
  }

  // Where the GPU can read all of the host's memory, as under HMM, any address has a device
  // pointer. Only memory that CUDA allocated or registered has a type.
  [[nodiscard]] bool can_reach(const void* address) const override {
    unsigned type = 0;
    CUdeviceptr here = 0;
    const auto get = [&](void* value, CUpointer_attribute which) {
      return api()->cuPointerGetAttribute(value, which, pointer(address)) == CUDA_SUCCESS;
    };
    return get(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE) && type != 0 &&
           get(&here, CU_POINTER_ATTRIBUTE_DEVICE_POINTER);
  }

  [[nodiscard]] CudaStream make_stream(Priority priority) const override {
    int lowest = 0;
    int highest = 0;
    CudaStream stream = nullptr;
    cuda_.check(api()->cuCtxGetStreamPriorityRange(&lowest, &highest), "to make a stream");
    cuda_.check(api()->cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING,
                                                  priority == Priority::high ? highest : lowest),
                "to make a stream");
    return stream;
  }

  void destroy(CudaStream stream) const noexcept override { api()->cuStreamDestroy(stream); }

  void synchronize(CudaStream stream) const override {
    cuda_.check(api()->cuStreamSynchronize(stream), "in work on a stream");
  }

  [[nodiscard]] CudaEvent make_event() const override {
    CudaEvent event = nullptr;
    cuda_.check(api()->cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "to make an event");
    return event;
  }

  void destroy(CudaEvent event) const noexcept override { api()->cuEventDestroy(event); }

  [[nodiscard]] bool has_happened(CudaEvent event) const override {
    const CUresult result = api()->cuEventQuery(event);
    if (result == CUDA_ERROR_NOT_READY) return false;
    cuda_.check(result, "in work on a stream");
    return true;
  }

  void record(CudaStream stream, CudaEvent event) const override {
    cuda_.check(api()->cuEventRecord(event, stream), "to record an event");
  }

  void wait(CudaStream stream, CudaEvent event) const override {
    cuda_.check(api()->cuStreamWaitEvent(stream, event, 0), "to make a stream wait");
  }

  void copy(CudaStream stream, void* to, const void* from, std::size_t bytes) const override {
    cuda_.check(api()->cuMemcpyAsync(pointer(to), pointer(from), bytes, stream), "to copy");
  }

  void fill(CudaStream stream, void* to, std::uint32_t word, std::size_t count) const override {
    cuda_.check(api()->cuMemsetD32Async(pointer(to), word, count, stream), "to fill memory");
  }

  void launch(CudaStream stream, std::size_t kernel, std::uint32_t blocks,
              const void* arguments) const override {
    void* only = const_cast<void*>(arguments);
    cuda_.check(api()->cuLaunchKernel(kernels_.at(kernel), blocks, 1, 1, kernels::cuda::kThreads, 1,
                                      1, 0, stream, &only, nullptr),
                "to launch a kernel");
  }

 private:
  [[nodiscard]] InContext api() const { return {cuda_, context_}; }

  [[nodiscard]] int attribute(CUdevice_attribute which) const {
    int value = 0;
    cuda_.check(cuda_.cuDeviceGetAttribute(&value, which, device_), "to describe the GPU");
    return value;
  }

  const CudaApi& cuda_ = started_cuda();
  CUdevice device_;
  CUcontext context_ = nullptr;
  CUmodule module_ = nullptr;
  std::array<CUfunction, kKernelNames.size()> kernels_{};
  std::thread::id made_current_on_;
};

}  // namespace

std::vector<GpuInfo> find_gpus() {
  const CudaApi& cuda = started_cuda();
  CUdevice chosen = 0;
  const bool has_chosen = cuda.cuCtxGetDevice(&chosen) == CUDA_SUCCESS;
  int count = 0;
  cuda.check(cuda.cuDeviceGetCount(&count), "to count the GPUs");
  std::vector<GpuInfo> gpus;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    if (has_chosen && cuda.device(ordinal) != chosen) continue;
    CUuuid uuid{};
    cuda.check(cuda.cuDeviceGetUuid_v2(&uuid, cuda.device(ordinal)), "to identify a GPU");
    std::array<char, 32> card{};
    cuda.check(cuda.cuDeviceGetPCIBusId(card.data(), card.size(), cuda.device(ordinal)),
               "to identify a GPU");
    gpus.push_back({ordinal, {uuid.bytes, sizeof uuid.bytes}, card.data()});
  }
  if (gpus.empty()) throw Error(ErrorCategory::device, "CUDA shows it no GPU");
  return gpus;
}

std::unique_ptr<Driver> open_driver(int ordinal) { return std::make_unique<CudaDriver>(ordinal); }

}  // namespace shardwell::device
