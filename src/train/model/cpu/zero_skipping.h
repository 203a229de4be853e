#pragma once

#include <cstddef>

namespace shardwell::train {

/// A matrix that is stored by rows or by columns, so one of its strides is 1.
struct StridedMatrix {
  const float* data = nullptr;
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::size_t row_stride = 0;
  std::size_t column_stride = 0;
};

/// Writes a b to `out`, at a cost that follows the nonzeros of `a`: about half of all pixels, and
/// of all that a ReLU gives, are zero. `b` and `out` are stored by rows, and nothing is empty.
///
/// Returns false, and writes nothing, where a dense product would be faster.
[[nodiscard]] bool multiply_skipping_zeros(const StridedMatrix& a, const StridedMatrix& b,
                                           float* out, std::size_t out_stride);

}  // namespace shardwell::train
