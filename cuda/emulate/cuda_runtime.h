// As much of CUDA as kiln uses, on the CPU, so that the kernels and the code that drives
// them can be tested without a card. It is for tests alone, and thousands of times slower.
//
// Streams are lazy: work runs only when something waits for it. A missing dependency
// therefore shows as a wrong result.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <vector>

#define CUDART_VERSION 12090

#define __host__
#define __device__
#define __global__
#define __constant__ const
#define __shared__ static
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)

struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};

namespace emulate {

struct Stream;
struct Event;
struct Dimension {
  uint32_t x;
};

constexpr uint32_t kMostThreads = 1024;

// As much as a block has on Hopper.
inline uint4 shared_memory[(227 << 10) / sizeof(uint4)];

// Aborts, where a card would hang or fault.
[[noreturn]] void fail(const char *problem);

void enqueue(Stream *stream, std::function<void()> work);
void launch(Stream *stream, uint32_t blocks, uint32_t threads, std::function<void()> kernel);

} // namespace emulate

// One thread of one kernel runs at a time.
inline emulate::Dimension threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();

#include "warp.h"

using std::max;
using std::min;

inline int __popc(uint32_t x) { return __builtin_popcount(x); }
inline int __popcll(uint64_t x) { return __builtin_popcountll(x); }
inline int __clz(uint32_t x) { return x ? __builtin_clz(x) : 32; }
inline uint32_t __umulhi(uint32_t a, uint32_t b) { return uint64_t(a) * b >> 32; }
inline int __ffs(uint32_t x) { return __builtin_ffs(x); }

inline uint32_t __funnelshift_l(uint32_t low, uint32_t high, uint32_t shift) {
  return (uint64_t(high) << 32 | low) << shift % 32 >> 32;
}

inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, uint32_t shift) {
  return (uint64_t(high) << 32 | low) >> shift % 32;
}

inline uint32_t __brev(uint32_t x) {
  uint32_t reversed = 0;
  for (int i = 0; i < 32; i++)
    reversed |= (x >> i & 1) << (31 - i);
  return reversed;
}

inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t result = 0;
  for (int i = 0; i < 4; i++)
    result |= ((uint64_t(high) << 32 | low) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

template <class T> T __ldg(const T *p) { return *p; }
template <class T> T __ldcg(const T *p) { return *p; }
template <class T> void __stcg(T *p, T value) { *p = value; }

inline uint32_t atomicAdd(uint32_t *p, uint32_t x) { return (*p += x) - x; }
inline unsigned long long atomicAdd(unsigned long long *p, unsigned long long x) {
  return (*p += x) - x;
}
inline uint32_t atomicCAS(uint32_t *p, uint32_t expected, uint32_t x) {
  uint32_t old = *p;
  *p = old == expected ? x : old;
  return old;
}
inline void atomicOr(uint32_t *p, uint32_t x) { *p |= x; }
inline void atomicMin(uint32_t *p, uint32_t x) { *p = min(*p, x); }
inline void atomicMax(uint32_t *p, uint32_t x) { *p = max(*p, x); }

enum cudaError_t { cudaSuccess, cudaErrorInvalidValue, cudaErrorMemoryAllocation };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum {
  cudaHostRegisterPortable,
  cudaHostRegisterMapped,
  cudaStreamNonBlocking,
  cudaEventBlockingSync,
  cudaDevAttrMaxSharedMemoryPerBlockOptin
};

using cudaStream_t = emulate::Stream *;
using cudaEvent_t = emulate::Event *;

struct cudaDeviceProp {
  char name[256];
  int major, minor, multiProcessorCount;
  size_t totalGlobalMem;
};

const char *cudaGetErrorString(cudaError_t error);
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaDriverGetVersion(int *version);
cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device);
cudaError_t cudaDeviceGetPCIBusId(char *id, int size, int device);
cudaError_t cudaDeviceGetAttribute(int *value, int attribute, int device);
cudaError_t cudaMemGetInfo(size_t *free, size_t *total);
cudaError_t cudaMalloc(void **memory, size_t bytes);
cudaError_t cudaFree(void *memory);
cudaError_t cudaHostRegister(void *host, size_t bytes, unsigned flags);
cudaError_t cudaHostUnregister(void *host);
cudaError_t cudaHostGetDevicePointer(void **mapped, void *host, unsigned flags);
cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t from, cudaEvent_t to);
cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);
cudaError_t cudaMemsetAsync(void *dst, int byte, size_t bytes, cudaStream_t stream);
