// Asynchronous reads of global memory. They have no destination register, so they stay in
// flight across function calls.
#pragma once

#include <cstring>

#include "shared_memory.cuh"

namespace kiln {

template <class T> __device__ __forceinline__ void prefetch(const T *value) {
#ifdef __CUDACC__
#pragma unroll
  for (uint32_t offset = 0; offset < sizeof *value; offset += 32)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(reinterpret_cast<const char *>(value) + offset));
#endif
}

// T has 4 or 16 bytes. Only this thread may read the copy, after await_copies().
template <class T> __device__ __forceinline__ void start_copy(T *shared, const T *global) {
#if __CUDA_ARCH__ >= 800
  uint32_t address = __cvta_generic_to_shared(shared);
  if constexpr (sizeof(T) == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(global)
                 : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address), "l"(global) : "memory");
#else
  memcpy(shared, global, sizeof(T));
#endif
}

__device__ __forceinline__ void start_piece_copy(SharedAddress to, const uint4 *global) {
  start_copy(shared_pointer<uint4>(to), global);
}

// The copies that this thread has started since the last call become a group.
__device__ __forceinline__ void end_copy_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all groups but the `Latest`.
template <int Latest> __device__ __forceinline__ void await_copy_groups() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Latest) : "memory");
#endif
}

__device__ __forceinline__ void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

} // namespace kiln
