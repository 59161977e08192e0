// CUB's prefix sum across a block, for the emulated build.
#pragma once

#include <cuda_runtime.h>

namespace cub {

enum BlockScanAlgorithm { BLOCK_SCAN_WARP_SCANS };

template <class T, int Threads, BlockScanAlgorithm> struct BlockScan {
  struct TempStorage {
    T total;
  };
  TempStorage &storage;

  explicit BlockScan(TempStorage &storage) : storage(storage) {}

  // Threads take their turns in order.
  void ExclusiveSum(T value, T &before, T &total) {
    before = threadIdx.x ? storage.total : 0;
    storage.total = before + value;
    __syncthreads();
    total = storage.total;
  }
};

} // namespace cub
