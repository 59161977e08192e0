// Prefix sums across a block.
#pragma once

#include <cub/block/block_scan.cuh>

#include "launch.cuh"

namespace kiln {

template <class T> struct Scanned {
  T before, total; // the values of the earlier threads, and those of all
};

// It begins with a barrier.
template <uint32_t Threads, class T> __device__ __forceinline__ Scanned<T> scan_block(T value) {
  using Scan = cub::BlockScan<T, Threads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage storage;
  Scanned<T> sums;
  __syncthreads();
  Scan(storage).ExclusiveSum(value, sums.before, sums.total);
  return sums;
}

// Replaces each count by `start` plus those before it, between two barriers. Returns their total.
template <uint32_t Threads>
__device__ __forceinline__ uint32_t scan_counts(uint32_t *counts, uint32_t size,
                                                uint32_t start = 0) {
  // An odd count for each thread keeps a warp's threads in different banks.
  uint32_t each = (size + Threads - 1) / Threads | 1, first = min(size, threadIdx.x * each);
  uint32_t end = min(size, first + each), sum = 0;
  __syncthreads();
#pragma unroll 1
  for (uint32_t i = first; i < end; i++)
    sum += counts[i];
  auto [before, total] = scan_block<Threads>(sum);
#pragma unroll 1
  for (uint32_t i = first; i < end; i++) {
    uint32_t count = counts[i];
    counts[i] = start + before;
    before += count;
  }
  __syncthreads();
  return total;
}

} // namespace kiln
