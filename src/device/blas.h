#pragma once

// Matrix products on a GPU.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "device/gpu.h"
#include "kernels/format.h"

namespace shardwell::device {

/// What a product rounds its two factors to. It always sums in float32.
enum class Precision : std::uint8_t { float32, tf32, bfloat16 };

/// In the order of the enumeration.
inline const std::vector<std::string_view> kPrecisionNames{"float32", "tf32", "bfloat16"};

[[nodiscard]] inline std::string_view to_string(Precision precision) {
  return kPrecisionNames[static_cast<std::size_t>(precision)];
}

/// How the factors of such a product must be stored. The GPU rounds to TF32 as it reads.
[[nodiscard]] constexpr kernels::Format format_of_factors(Precision precision) {
  return precision == Precision::bfloat16 ? kernels::Format::bfloat16 : kernels::Format::float32;
}

/// A row-major float32 matrix on the GPU, without gaps.
struct GpuMatrix {
  float* data = nullptr;
  std::size_t rows = 0;
  std::size_t columns = 0;

  [[nodiscard]] std::size_t size() const { return rows * columns; }
  [[nodiscard]] GpuMatrix top_rows(std::size_t count) const { return {data, count, columns}; }
  [[nodiscard]] GpuMatrix bottom_rows(std::size_t count) const {
    return {data + (rows - count) * columns, count, columns};
  }
};

/// One side of a product: a row-major matrix on the GPU, without gaps.
struct MatmulOperand {
  const void* data = nullptr;
  std::size_t rows = 0;  ///< As stored, whether or not it is transposed.
  std::size_t columns = 0;
  kernels::Format format = kernels::Format::float32;
  bool is_transposed = false;

  [[nodiscard]] std::size_t size() const { return rows * columns; }
  [[nodiscard]] MatmulOperand top_rows(std::size_t count) const {
    return {data, count, columns, format};
  }
  [[nodiscard]] MatmulOperand bottom_rows(std::size_t count) const {
    const std::size_t skipped = (rows - count) * columns * bytes_of(format);
    return {static_cast<const std::byte*>(data) + skipped, count, columns, format};
  }
  [[nodiscard]] MatmulOperand transposed() const { return {data, rows, columns, format, true}; }
};

/// cuBLAS on one stream, at one precision.
class Blas {
 public:
  enum class Into : std::uint8_t { replace, add };

  Blas() = default;
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;
  virtual ~Blas() = default;

  /// Queues out = a b, or out += a b. Any extent may be 0.
  /// REQUIRES: both factors are in the `format_of_factors` of the precision.
  virtual void multiply(MatmulOperand a, MatmulOperand b, GpuMatrix out, Into into) = 0;
};

/// Loads cuBLAS, which takes a tenth of a second. Throws a device error if it cannot.
[[nodiscard]] std::unique_ptr<Blas> open_blas(const Stream& stream, Precision precision);

}  // namespace shardwell::device
