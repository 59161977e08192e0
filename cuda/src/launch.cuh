// What every entry point shares: device selection, launches and scratch layout.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include "kiln_cuda.h"

#define KILN_TRY(call)                                                                             \
  do {                                                                                             \
    if (int error = (call))                                                                        \
      return error;                                                                                \
  } while (0)

namespace kiln {

// Goroutines move between threads, so each call selects its device, and forgets any
// error that an earlier call left on this thread.
inline int use_device(int device) {
  cudaGetLastError();
  return cudaSetDevice(device);
}

// Guards the kernels that no other curve has.
inline int require_bls12_381(kiln_stream stream) {
  return stream.curve == KILN_BLS12_381 ? cudaSuccess : cudaErrorInvalidValue;
}

inline cudaStream_t handle_of(kiln_stream stream) {
  return reinterpret_cast<cudaStream_t>(stream.handle);
}

template <class T> __host__ __device__ T *as(kiln_ptr address) {
  return reinterpret_cast<T *>(address);
}

inline kiln_ptr address_of(const void *pointer) { return reinterpret_cast<kiln_ptr>(pointer); }

__host__ __device__ constexpr uint64_t ceil_div(uint64_t n, uint64_t d) { return (n + d - 1) / d; }

struct Grid {
  uint32_t blocks, threads, shared_bytes = 0;
};

// At least one thread for each item.
inline Grid cover(uint64_t items, uint32_t threads) {
  return {uint32_t(ceil_div(items, threads)), threads};
}

// Whether `blocks` blocks, with `bytes` of shared memory each, fit one multiprocessor. It has 1 KiB
// more than a block may, and CUDA takes 1 KiB for each block. sm_75 does neither, which only makes
// the answer cautious there.
inline bool blocks_fit(kiln_stream stream, uint32_t blocks, uint32_t bytes) {
  return blocks * (bytes + 1024) <= stream.shared_bytes + 1024;
}

// nvcc 12.9 to 13.2 can drop writes to a partial copy of a larger by-value parameter, of a kernel
// or of a function that is not inlined. Pass those by pointer or reference. nvcc may turn a const
// reference back into a value, so scripts/check-parameters.sh looks for them in the PTX.
constexpr size_t kLargestParameter = 120;

template <class... Params, class... Args>
int launch(kiln_stream stream, Grid grid, void (*kernel)(Params...), Args... args) {
  static_assert(((sizeof(Params) <= kLargestParameter) && ...));
  if (grid.blocks == 0)
    return cudaSuccess;
  if (grid.shared_bytes > stream.shared_bytes)
    return cudaErrorInvalidValue;
  KILN_TRY(use_device(stream.device));
#ifdef __CUDACC__
  // A kernel must ask for over 48 KiB, in which its static memory counts too. It asks for all that
  // there is, since another thread may be launching it with another size.
  if (grid.shared_bytes > 32 << 10) {
    cudaFuncAttributes has;
    KILN_TRY(cudaFuncGetAttributes(&has, kernel));
    if (int(grid.shared_bytes) > has.maxDynamicSharedSizeBytes)
      KILN_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    stream.shared_bytes - has.sharedSizeBytes));
  }
  kernel<<<grid.blocks, grid.threads, grid.shared_bytes, handle_of(stream)>>>(args...);
#else
  emulate::launch(handle_of(stream), grid.blocks, grid.threads, [=] { kernel(args...); });
#endif
  return cudaGetLastError();
}

__device__ inline uint32_t thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ inline uint4 *dynamic_shared() {
#ifdef __CUDACC__
  extern __shared__ uint4 memory[];
  return memory;
#else
  return emulate::shared_memory;
#endif
}

// A bump allocator of device arrays. Started at address zero, it measures a layout's size.
struct Arena {
  kiln_ptr next;

  template <class T> T *take(uint64_t count) {
    T *array = as<T>(next);
    next += ceil_div(count * sizeof(T), 256) * 256;
    return array;
  }
};

// One word of a selection; see kiln_cuda.h.
struct alignas(8) SelectionWord {
  uint32_t mask, before;

  __device__ bool has(uint32_t bit) const { return mask >> bit & 1; }
  __device__ uint32_t rank(uint32_t bit) const { return before + __popc(mask & ((1u << bit) - 1)); }
};

__device__ inline uint32_t reverse_bits(uint32_t index, uint32_t bits) {
  return bits ? __brev(index) >> (32 - bits) : 0;
}

} // namespace kiln
