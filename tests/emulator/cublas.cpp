// The calls of cuBLAS that shardwell makes, as its manual defines them.

#include <cublas_v2.h>

#include <algorithm>
#include <bit>
#include <cstdint>

#include "tests/emulator/machine.h"

using namespace shardwell::emulator;

struct cublasContext {
  cudaStream_t stream = nullptr;
};

namespace {

/// A column-major factor of a product, as the caller describes it.
struct Operand {
  const void* data;
  cudaDataType type;
  cublasOperation_t operation;
  std::int64_t leading;

  /// The extents are those after the operation.
  [[nodiscard]] bool holds(std::int64_t rows, std::int64_t columns) const {
    return leading >= std::max<std::int64_t>(1, operation == CUBLAS_OP_N ? rows : columns) &&
           space_of(data) == Space::device;
  }

  /// The element that the GPU multiplies. TF32 keeps ten bits of the significand.
  [[nodiscard]] float at(std::int64_t row, std::int64_t column, bool is_tf32) const {
    const std::int64_t i =
        operation == CUBLAS_OP_N ? row + column * leading : column + row * leading;
    if (type == CUDA_R_16BF)
      return std::bit_cast<float>(unsigned{static_cast<const std::uint16_t*>(data)[i]} << 16U);
    const auto bits = std::bit_cast<unsigned>(static_cast<const float*>(data)[i]);
    return std::bit_cast<float>(is_tf32 ? (bits + 0x1000U) & ~0x1FFFU : bits);
  }
};

}  // namespace

// NOLINTBEGIN(*-inconsistent-declaration-parameter-name)
cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return current_gpu() < 0 ? CUBLAS_STATUS_NOT_INITIALIZED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "an argument is invalid"; }

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t op_a,
                               cublasOperation_t op_b, std::int64_t m, std::int64_t n,
                               std::int64_t k, const void* alpha, const void* a_data,
                               cudaDataType a_type, std::int64_t lda, const void* b_data,
                               cudaDataType b_type, std::int64_t ldb, const void* beta,
                               void* c_data, cudaDataType c_type, std::int64_t ldc,
                               cublasComputeType_t arithmetic, cublasGemmAlgo_t /*algorithm*/) {
  const auto lock = enter();
  const bool is_tf32 = arithmetic == CUBLAS_COMPUTE_32F_FAST_TF32;
  if (a_type != b_type || c_type != CUDA_R_32F || (arithmetic != CUBLAS_COMPUTE_32F && !is_tf32) ||
      (a_type != CUDA_R_32F && (a_type != CUDA_R_16BF || is_tf32))) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  const Operand a{a_data, a_type, op_a, lda};
  const Operand b{b_data, b_type, op_b, ldb};
  if (current_gpu() < 0 || !a.holds(m, k) || !b.holds(k, n) ||
      !Operand{c_data, c_type, CUBLAS_OP_N, ldc}.holds(m, n)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const float scale = *static_cast<const float*>(alpha);
  const float kept = *static_cast<const float*>(beta);
  Stream::of(handle->stream)->queue_on_device([=, c = static_cast<float*>(c_data)] {
    for (std::int64_t j = 0; j < n; ++j) {
      for (std::int64_t i = 0; i < m; ++i) {
        float sum = 0;
        for (std::int64_t l = 0; l < k; ++l) sum += a.at(i, l, is_tf32) * b.at(l, j, is_tf32);
        c[i + j * ldc] = scale * sum + (kept == 0 ? 0 : kept * c[i + j * ldc]);
      }
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(*-inconsistent-declaration-parameter-name)
