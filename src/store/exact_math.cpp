#include "store/exact_math.h"

#include <numbers>

namespace shardwell::store {

double power(double base, std::uint64_t exponent) {
  double result = 1;
  for (; exponent != 0; exponent >>= 1U) {
    if ((exponent & 1U) != 0) result *= base;
    base *= base;
  }
  return result;
}

// The Taylor series of sin(pi/2 - pi x), by Horner's rule.
double cos_pi(double x) {
  const double angle = std::numbers::pi * (0.5 - x);
  double series = 1;
#pragma GCC unroll 16
  for (int n = 20; n >= 2; n -= 2) series = 1 - series * (angle * angle) * (1.0 / (n * (n + 1)));
  return angle * series;
}

}  // namespace shardwell::store
