#include "shardwell/cpu.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace shardwell {
namespace {

#if defined(__x86_64__)
constexpr std::uint64_t kFlushBits = 0x8040;  // MXCSR: flush to zero, denormals are zero.
std::uint64_t read_control() { return _mm_getcsr(); }
void write_control(std::uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
constexpr std::uint64_t kFlushBits = std::uint64_t{1} << 24U;  // FPCR.FZ
std::uint64_t read_control() {
  std::uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
void write_control(std::uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
#error "shardwell knows how to flush denormals on x86-64 and AArch64 only"
#endif

// Writing the register stalls the pipeline, so a nested guard only reads it.
bool flushes(std::uint64_t control) { return (control & kFlushBits) == kFlushBits; }

}  // namespace

FlushDenormals::FlushDenormals() noexcept : saved_(read_control()) {
  if (!flushes(saved_)) write_control(saved_ | kFlushBits);
}

FlushDenormals::~FlushDenormals() {
  if (!flushes(saved_)) write_control(saved_);
}

}  // namespace shardwell
