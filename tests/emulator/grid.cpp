#include "tests/emulator/grid.h"

#include <ucontext.h>

#include <algorithm>
#include <deque>
#include <vector>

#include "shardwell/cpu.h"
#include "tests/emulator/machine.h"

namespace shardwell::emulator {
namespace {

struct Fiber {
  std::vector<char> stack = std::vector<char>(std::size_t{64} << 10U);
  ucontext_t context{};
  bool has_ended = false;
};

ucontext_t scheduler;
std::deque<Fiber> fibers;
Fiber* running_fiber = nullptr;
const std::function<void()>* fiber_body = nullptr;

/// Runs a thread up to its next barrier or its end.
void resume(unsigned thread) {
  thread_index.x = thread;
  running_fiber = &fibers[thread];
  swapcontext(&scheduler, &running_fiber->context);
  running_fiber = nullptr;
}

void start(unsigned thread) {
  if (thread == fibers.size()) fibers.emplace_back();
  Fiber& fiber = fibers[thread];
  fiber.has_ended = false;
  getcontext(&fiber.context);
  fiber.context.uc_stack = {fiber.stack.data(), 0, fiber.stack.size()};
  fiber.context.uc_link = &scheduler;
  const auto run = +[] {
    (*fiber_body)();
    running_fiber->has_ended = true;
  };
  makecontext(&fiber.context, run, 0);  // NOLINT(*-vararg)
  resume(thread);
}

// If the first thread meets no barrier then no other may, and they need no fibers.
void run_block(unsigned threads) {
  start(0);
  if (fibers[0].has_ended) {
    for (thread_index.x = threads - 1; thread_index.x > 0; --thread_index.x) (*fiber_body)();
    return;
  }
  for (unsigned thread = 1; thread < threads; ++thread) start(thread);
  for (;;) {
    const auto ended = std::count_if(fibers.begin(), fibers.begin() + threads,
                                     [](const Fiber& fiber) { return fiber.has_ended; });
    if (ended == threads) return;
    if (ended > 0) die("some threads of a block passed a barrier by");
    for (unsigned thread = 0; thread < threads; ++thread) resume(thread);
  }
}

}  // namespace

void meet_block() {
  if (running_fiber == nullptr) die("some threads of a block passed a barrier by");
  swapcontext(&running_fiber->context, &scheduler);
}

void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& thread) {
  const FlushDenormals flush;
  fiber_body = &thread;
  for (block_index.x = blocks; block_index.x-- > 0;) run_block(threads);
}

}  // namespace shardwell::emulator
