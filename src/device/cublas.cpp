#include <cublas_v2.h>
#include <fmt/format.h>

#include "device/blas.h"
#include "device/library.h"
#include "shardwell/error.h"

namespace shardwell::device {
namespace {

struct CublasApi {
  SharedLibrary library{"cuBLAS", fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR),
                        SHARDWELL_CUBLAS_FOLDER};
  SHARDWELL_IMPORT(cublasCreate_v2);
  SHARDWELL_IMPORT(cublasDestroy_v2);
  SHARDWELL_IMPORT(cublasSetStream_v2);
  SHARDWELL_IMPORT(cublasGemmEx_64);
  SHARDWELL_IMPORT(cublasGetStatusString);

  void check(cublasStatus_t status) const {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    throw Error(ErrorCategory::device,
                fmt::format("cuBLAS failed: {}", cublasGetStatusString(status)));
  }
};

class Cublas final : public Blas {
 public:
  Cublas(const Stream& stream, Precision precision)
      : stream_(stream),
        arithmetic_(precision == Precision::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                 : CUBLAS_COMPUTE_32F) {
    driver().with_context([this] {
      api_.check(api_.cublasCreate_v2(&handle_));
      api_.check(api_.cublasSetStream_v2(handle_, stream_.get()));
    });
  }
  Cublas(const Cublas&) = delete;
  Cublas& operator=(const Cublas&) = delete;
  ~Cublas() override {
    driver().with_context([this] { api_.cublasDestroy_v2(handle_); });
  }

  // cuBLAS is column-major, so it sees each matrix transposed, and computes out' = b' a'.
  void multiply(MatmulOperand a, MatmulOperand b, GpuMatrix out, Into into) override {
    const std::size_t inner = a.is_transposed ? a.rows : a.columns;
    if (inner == 0 && into == Into::replace) stream_.fill(out.data, 0, out.size());
    if (inner == 0 || out.size() == 0) return;
    const auto operation = [](MatmulOperand x) {
      return x.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    };
    const auto type = [](MatmulOperand x) {
      return x.format == kernels::Format::bfloat16 ? CUDA_R_16BF : CUDA_R_32F;
    };
    const auto extent = [](std::size_t count) { return static_cast<std::int64_t>(count); };
    const float one = 1;
    const float kept = into == Into::add ? 1 : 0;
    driver().with_context([&] {
      api_.check(api_.cublasGemmEx_64(
          handle_, operation(b), operation(a), extent(out.columns), extent(out.rows), extent(inner),
          &one, b.data, type(b), extent(b.columns), a.data, type(a), extent(a.columns), &kept,
          out.data, CUDA_R_32F, extent(out.columns), arithmetic_, CUBLAS_GEMM_DEFAULT));
    });
  }

 private:
  [[nodiscard]] Driver& driver() const { return stream_.gpu().driver(); }

  CublasApi api_;
  Stream stream_;
  cublasComputeType_t arithmetic_;
  cublasHandle_t handle_ = nullptr;
};

}  // namespace

std::unique_ptr<Blas> open_blas(const Stream& stream, Precision precision) {
  return std::make_unique<Cublas>(stream, precision);
}

}  // namespace shardwell::device
