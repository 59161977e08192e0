// The threads of a block, as coroutines that take turns between barriers.
#include <ucontext.h>

#include "cuda_runtime.h"

namespace {

struct Fiber {
  ucontext_t context;
  std::vector<char> stack = std::vector<char>(128 << 10);
  bool finished = false;
};

ucontext_t scheduler;
std::vector<std::unique_ptr<Fiber>> fibers;
const std::function<void()> *running_kernel;

void fiber_main() {
  (*running_kernel)();
  fibers[threadIdx.x]->finished = true;
}

void resume(uint32_t thread) {
  threadIdx.x = thread;
  swapcontext(&scheduler, &fibers[thread]->context);
}

void start(uint32_t thread) {
  if (thread == fibers.size())
    fibers.push_back(std::make_unique<Fiber>());
  Fiber &fiber = *fibers[thread];
  fiber.finished = false;
  getcontext(&fiber.context);
  fiber.context.uc_stack.ss_sp = fiber.stack.data();
  fiber.context.uc_stack.ss_size = fiber.stack.size();
  fiber.context.uc_link = &scheduler;
  makecontext(&fiber.context, fiber_main, 0);
  resume(thread);
}

void run_block() {
  start(0);
  if (fibers[0]->finished) { // The block has no barrier, so plain calls will do.
    for (threadIdx.x = 1; threadIdx.x < blockDim.x; threadIdx.x++)
      (*running_kernel)();
    return;
  }
  for (uint32_t thread = 1; thread < blockDim.x; thread++)
    start(thread);
  while (!fibers[0]->finished)
    for (uint32_t thread = 0; thread < blockDim.x; thread++)
      resume(thread);
}

} // namespace

void __syncthreads() { swapcontext(&fibers[threadIdx.x]->context, &scheduler); }

void emulate::launch(Stream *stream, uint32_t blocks, uint32_t threads,
                     std::function<void()> kernel) {
  enqueue(stream, [=] {
    running_kernel = &kernel;
    gridDim.x = blocks;
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
      run_block();
  });
}
