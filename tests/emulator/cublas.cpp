// The calls of cuBLAS that shardwell makes, as its manual defines them.

#include <cublas_v2.h>

#include <algorithm>
#include <cstdint>

#include "tests/emulator/machine.h"

using namespace shardwell::emulator;

struct cublasContext {
  cudaStream_t stream = nullptr;
};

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

cublasStatus_t cublasSgemm_v2_64(cublasHandle_t handle, cublasOperation_t op_a,
                                 cublasOperation_t op_b, std::int64_t m, std::int64_t n,
                                 std::int64_t k, const float* alpha, const float* a,
                                 std::int64_t lda, const float* b, std::int64_t ldb,
                                 const float* beta, float* c, std::int64_t ldc) {
  const auto lock = enter();
  const bool plain_a = op_a == CUBLAS_OP_N;
  const bool plain_b = op_b == CUBLAS_OP_N;
  const auto holds = [](std::int64_t leading, std::int64_t rows, const float* matrix) {
    return leading >= std::max<std::int64_t>(1, rows) && space_of(matrix) == Space::device;
  };
  if (current_gpu() < 0 || !holds(lda, plain_a ? m : k, a) || !holds(ldb, plain_b ? k : n, b) ||
      !holds(ldc, m, c)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  Stream::of(handle->stream)->queue_on_device([=, scale = *alpha, kept = *beta] {
    for (std::int64_t j = 0; j < n; ++j) {
      for (std::int64_t i = 0; i < m; ++i) {
        float sum = 0;
        for (std::int64_t l = 0; l < k; ++l) {
          sum += a[plain_a ? i + l * lda : l + i * lda] * b[plain_b ? l + j * ldb : j + l * ldb];
        }
        c[i + j * ldc] = scale * sum + (kept == 0 ? 0 : kept * c[i + j * ldc]);
      }
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(*-inconsistent-declaration-parameter-name)
