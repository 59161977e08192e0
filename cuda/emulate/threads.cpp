// The threads of a block, as coroutines. A warp runs until each of its lanes has ended or waits
// at __syncthreads, and then the next warp does. Within a warp, lanes take turns in order.
#undef _FORTIFY_SOURCE // Its _longjmp refuses to change stacks.
#include <setjmp.h>
#include <ucontext.h>

#include <cstdio>
#include <utility>

#include "cuda_runtime.h"

using emulate::fail;
using emulate::kWarpSize;

namespace {

// A stack, on which threads run one after another until one has to wait.
struct Fiber {
  static constexpr size_t kStackBytes = 128 << 10;
  std::unique_ptr<char[]> stack{new char[kStackBytes]};
  jmp_buf registers;
};

struct Warp {
  // Sets of lanes. A live lane that is in neither of the other two can run.
  uint32_t live, at_barrier, at_exchange;
  Fiber *fibers[kWarpSize];
  uint32_t masks[kWarpSize]; // whom each lane waits for, and then who took part
  uint64_t offered[kWarpSize], exchanged[kWarpSize];
};

// The mask of a lane that waits in __activemask. Any other holds at least the lane itself.
constexpr uint32_t kWhoever = 0;

Warp warps[emulate::kMostThreads / kWarpSize];
jmp_buf scheduler;
std::vector<Fiber *> idle_fibers;
Fiber *running_fiber;
const std::function<void()> *running_kernel;
uint32_t started, start_limit; // threads of the block

template <class Visit> void for_lanes(uint32_t lanes, Visit visit) {
  for (; lanes; lanes &= lanes - 1)
    visit(__builtin_ctz(lanes));
}

// swapcontext would make a system call for the signal mask.
__attribute__((noinline)) void switch_stacks(jmp_buf from, jmp_buf to) {
  if (!_setjmp(from))
    _longjmp(to, 1);
}

void fiber_main() {
  for (;;) {
    while (started < start_limit) {
      threadIdx.x = started++;
      (*running_kernel)();
      warps[threadIdx.x / kWarpSize].live &= ~(1u << emulate::lane());
    }
    idle_fibers.push_back(running_fiber);
    switch_stacks(running_fiber->registers, scheduler);
  }
}

void resume(Fiber *fiber) {
  running_fiber = fiber;
  switch_stacks(scheduler, fiber->registers);
}

void run_new_fiber() {
  running_fiber = new Fiber; // It serves all later kernels.
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = running_fiber->stack.get();
  context.uc_stack.ss_size = Fiber::kStackBytes;
  makecontext(&context, fiber_main, 0);
  if (!_setjmp(scheduler))
    setcontext(&context);
}

void start_threads(uint32_t limit) {
  for (start_limit = limit; started < limit;) {
    if (idle_fibers.empty()) {
      run_new_fiber();
      continue;
    }
    Fiber *fiber = idle_fibers.back();
    idle_fibers.pop_back();
    resume(fiber);
  }
}

void wait(uint32_t Warp::*where) {
  Warp &warp = warps[threadIdx.x / kWarpSize];
  warp.*where |= 1u << emulate::lane();
  warp.fibers[emulate::lane()] = running_fiber;
  switch_stacks(running_fiber->registers, scheduler);
}

// Completes each exchange at which all the live lanes of its mask have arrived.
void complete_exchanges(Warp &warp) {
  uint32_t waiting = warp.at_exchange;
  for (uint32_t left = waiting, group; left; left &= ~group) {
    int first = __builtin_ctz(left);
    uint32_t mask = warp.masks[first];
    group = 0;
    for_lanes(left, [&](int lane) {
      bool same_call = mask != kWhoever || warp.offered[lane] == warp.offered[first];
      group |= uint32_t(warp.masks[lane] == mask && same_call) << lane;
    });
    if (mask & warp.live & ~group)
      continue;
    for_lanes(group, [&](int lane) {
      warp.masks[lane] = group;
      warp.exchanged[lane] = warp.offered[lane];
    });
    warp.at_exchange &= ~group;
  }
  if (warp.at_exchange == waiting)
    fail("lanes wait for others of their mask, which wait elsewhere");
}

void run_warp(uint32_t number) {
  Warp &warp = warps[number];
  while (warp.live & ~warp.at_barrier) {
    for_lanes(warp.live & ~warp.at_barrier & ~warp.at_exchange, [&](int lane) {
      threadIdx.x = number * kWarpSize + lane;
      resume(warp.fibers[lane]);
    });
    if (warp.at_exchange)
      complete_exchanges(warp);
  }
}

void run_block() {
  uint32_t count = (blockDim.x + kWarpSize - 1) / kWarpSize, live = 0;
  started = 0;
  for (uint32_t i = 0; i < count; i++) {
    uint32_t lanes = min(kWarpSize, blockDim.x - started);
    warps[i].live = ~0u >> (kWarpSize - lanes);
    start_threads(started + lanes);
    run_warp(i);
    live |= warps[i].live;
  }
  while (std::exchange(live, 0)) {
    for (uint32_t i = 0; i < count; i++) {
      warps[i].at_barrier = 0;
      run_warp(i);
      live |= warps[i].live;
    }
  }
}

emulate::Exchange meet(uint32_t mask, uint64_t value) {
  Warp &warp = warps[threadIdx.x / kWarpSize];
  warp.masks[emulate::lane()] = mask;
  warp.offered[emulate::lane()] = value;
  wait(&Warp::at_exchange);
  return {warp.masks[emulate::lane()], warp.exchanged};
}

} // namespace

void emulate::fail(const char *problem) {
  std::fprintf(stderr, "CUDA emulation: %s, in block %u\n", problem, blockIdx.x);
  std::abort();
}

void __syncthreads() { wait(&Warp::at_barrier); }

uint32_t __activemask(int line) { return meet(kWhoever, line).lanes; }

emulate::Exchange emulate::exchange(uint32_t mask, uint64_t value) {
  if (!(mask >> lane() & 1))
    fail("a lane is missing from its own mask");
  return meet(mask, value);
}

void emulate::launch(Stream *stream, uint32_t blocks, uint32_t threads,
                     std::function<void()> kernel) {
  if (threads == 0 || threads > kMostThreads)
    fail("a block must have 1 to 1024 threads");
  enqueue(stream, [=] {
    running_kernel = &kernel;
    gridDim.x = blocks;
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
      run_block();
  });
}
