#include "train/model/cpu/matrix.h"

#include <dnnl.h>
#include <omp.h>

#include <csignal>
#include <string>

#include "shardwell/error.h"
#include "train/model/cpu/zero_skipping.h"

namespace shardwell::train {
namespace {

/// Keeps signal handlers off this thread for as long as it lives.
class SignalsHeld {
 public:
  SignalsHeld() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;
  ~SignalsHeld() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

StridedMatrix strided(char transpose, const ConstMatrixView& matrix) {
  const auto rows = static_cast<std::size_t>(matrix.rows());
  const auto columns = static_cast<std::size_t>(matrix.cols());
  const auto stride = static_cast<std::size_t>(matrix.outerStride());
  return transpose == 'T' ? StridedMatrix{matrix.data(), columns, rows, 1, stride}
                          : StridedMatrix{matrix.data(), rows, columns, stride, 1};
}

void product(char transpose_a, const ConstMatrixView& a, char transpose_b, const ConstMatrixView& b,
             Eigen::Ref<Matrix>& out) {
  const Eigen::Index inner = transpose_a == 'T' ? a.rows() : a.cols();
  if (out.size() == 0 || inner == 0) {
    out.setZero();
    return;
  }
  if (transpose_b == 'N' &&
      multiply_skipping_zeros(strided(transpose_a, a), strided(transpose_b, b), out.data(),
                              static_cast<std::size_t>(out.outerStride()))) {
    return;
  }
  // Threads would split sums differently on different hosts. Workers are what fills the cores.
  omp_set_num_threads(1);
  // oneDNN 2.6 corrupts the heap if any handler runs amid its AVX2 or AVX-512 product.
  const SignalsHeld held;
  const dnnl_status_t status =
      dnnl_sgemm(transpose_a, transpose_b, out.rows(), out.cols(), inner, 1, a.data(),
                 a.outerStride(), b.data(), b.outerStride(), 0, out.data(), out.outerStride());
  if (status != dnnl_success) {
    throw Error(ErrorCategory::internal, "oneDNN's sgemm failed with " + std::to_string(status));
  }
}

}  // namespace

void multiply(const ConstMatrixView& a, const ConstMatrixView& b, Eigen::Ref<Matrix> out) {
  product('N', a, 'N', b, out);
}

void multiply_transposed_left(const ConstMatrixView& a, const ConstMatrixView& b,
                              Eigen::Ref<Matrix> out) {
  product('T', a, 'N', b, out);
}

void multiply_transposed_right(const ConstMatrixView& a, const ConstMatrixView& b,
                               Eigen::Ref<Matrix> out) {
  product('N', a, 'T', b, out);
}

}  // namespace shardwell::train
