// CUB's prefix sum across a block, for the emulated build.
#pragma once

#include <cuda_runtime.h>

namespace cub {

template <class T, int Threads> struct BlockScan {
  struct TempStorage {
    T total;
  };
  TempStorage &storage;

  explicit BlockScan(TempStorage &storage) : storage(storage) {}

  // Threads take their turns in order.
  void ExclusiveSum(T value, T &before) {
    before = threadIdx.x ? storage.total : 0;
    storage.total = before + value;
    __syncthreads();
  }
};

} // namespace cub
