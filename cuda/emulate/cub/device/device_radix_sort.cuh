// CUB's radix sort, for the emulated build.
#pragma once

#include <numeric>
#include <vector>

#include <cuda_runtime.h>

namespace cub {

template <class T> struct DoubleBuffer {
  T *d_buffers[2] = {};
  int selector = 0;

  T *Current() const { return d_buffers[selector]; }
};

struct DeviceRadixSort {
  static cudaError_t SortPairs(void *scratch, size_t &bytes, DoubleBuffer<uint32_t> &keys,
                               DoubleBuffer<uint32_t> &values, uint32_t count, int begin_bit,
                               int end_bit, cudaStream_t stream) {
    if (!scratch) {
      bytes = 1;
      return cudaSuccess;
    }
    const uint32_t *old_keys = keys.Current(), *old_values = values.Current();
    keys.selector ^= 1;
    values.selector ^= 1;
    emulate::enqueue(stream, [=] {
      auto key = [=](uint32_t i) { return (old_keys[i] & ((1ull << end_bit) - 1)) >> begin_bit; };
      std::vector<uint32_t> order(count);
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(), [=](auto a, auto b) { return key(a) < key(b); });
      for (uint32_t i = 0; i < count; i++) {
        keys.Current()[i] = old_keys[order[i]];
        values.Current()[i] = old_values[order[i]];
      }
    });
    return cudaSuccess;
  }
};

} // namespace cub
