#pragma once

#include <Eigen/Core>
#include <cstddef>
#include <span>
#include <type_traits>

// Matrices and their products on the CPU.

namespace shardwell::train {

using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using ConstMatrixView = Eigen::Ref<const Matrix>;

/// Views `values` as a matrix of `rows` rows.
template <class Float>
[[nodiscard]] auto as_matrix(std::span<Float> values, std::size_t rows) {
  using View = Eigen::Map<std::conditional_t<std::is_const_v<Float>, const Matrix, Matrix>>;
  return View(values.data(), static_cast<Eigen::Index>(rows),
              static_cast<Eigen::Index>(rows == 0 ? 0 : values.size() / rows));
}

// Eigen is compiled for the baseline CPU only, because the linker would merge copies of its
// templates built for different instruction sets. These products, which are nearly all of the
// work, pick their instructions at run time. `out` has the product's shape.

/// out = a b
void multiply(const ConstMatrixView& a, const ConstMatrixView& b, Eigen::Ref<Matrix> out);
/// out = a' b
void multiply_transposed_left(const ConstMatrixView& a, const ConstMatrixView& b,
                              Eigen::Ref<Matrix> out);
/// out = a b'
void multiply_transposed_right(const ConstMatrixView& a, const ConstMatrixView& b,
                               Eigen::Ref<Matrix> out);

}  // namespace shardwell::train
