#pragma once

#include <Eigen/Core>

namespace shardwell::train {

using Matrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using MatrixView = Eigen::Map<Matrix>;
using ConstMatrixView = Eigen::Ref<const Matrix>;

// Eigen is compiled for the baseline CPU only, because the linker would merge copies of its
// templates built for different instruction sets. These products, which are nearly all of the
// work, go to oneDNN, which picks its instructions at run time. `out` has the product's shape.

/// out = a b
void multiply(const ConstMatrixView& a, const ConstMatrixView& b, Eigen::Ref<Matrix> out);
/// out = a' b
void multiply_transposed_left(const ConstMatrixView& a, const ConstMatrixView& b,
                              Eigen::Ref<Matrix> out);
/// out = a b'
void multiply_transposed_right(const ConstMatrixView& a, const ConstMatrixView& b,
                               Eigen::Ref<Matrix> out);

}  // namespace shardwell::train
