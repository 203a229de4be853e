#pragma once

#include <cstddef>
#include <memory>

#include "device/gpu.h"

namespace shardwell::device {

/// A row-major matrix on the GPU, without gaps.
template <class Float>
struct MatrixOf {
  Float* data = nullptr;
  std::size_t rows = 0;
  std::size_t columns = 0;

  [[nodiscard]] std::size_t size() const { return rows * columns; }
  [[nodiscard]] MatrixOf top_rows(std::size_t count) const { return {data, count, columns}; }
  [[nodiscard]] MatrixOf bottom_rows(std::size_t count) const {
    return {data + (rows - count) * columns, count, columns};
  }
};

/// One side of a product.
struct Factor {
  template <class Float>
  Factor(const MatrixOf<Float>& any)  // NOLINT(*-explicit-*)
      : matrix{any.data, any.rows, any.columns} {}

  MatrixOf<const float> matrix;
  bool is_transposed = false;
};

[[nodiscard]] inline Factor transposed(Factor factor) {
  factor.is_transposed = true;
  return factor;
}

/// cuBLAS on one stream, in full float32 precision.
class Blas {
 public:
  enum class Into : std::uint8_t { replace, add };

  Blas() = default;
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;
  Blas(Blas&&) = delete;
  Blas& operator=(Blas&&) = delete;
  virtual ~Blas() = default;

  /// Queues out = a b, or out += a b. Any extent may be 0.
  virtual void multiply(Factor a, Factor b, MatrixOf<float> out, Into into) = 0;
};

/// Loads cuBLAS, which takes a tenth of a second. Throws a device error if it cannot.
[[nodiscard]] std::unique_ptr<Blas> open_blas(const Stream& stream);

}  // namespace shardwell::device
