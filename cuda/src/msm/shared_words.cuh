// An array of words in shared memory, for the sort's unrolled loops. Given plain pointers, nvcc
// computes the array's address again for each item, and branches around every conditional access.
#pragma once

#include "shared_memory.cuh"

namespace kiln {

class SharedWords {
  SharedAddress address;

public:
  __device__ __forceinline__ explicit SharedWords(uint32_t *words)
      : address(kept(shared_address(words))) {}

  __device__ __forceinline__ uint32_t *pointer() const { return shared_pointer<uint32_t>(address); }

#ifdef __CUDACC__
  __device__ __forceinline__ uint32_t load(uint32_t i) const {
    uint32_t word;
    asm volatile("ld.shared.u32 %0, [%1];" : "=r"(word) : "r"(address + 4 * i) : "memory");
    return word;
  }

  // Words i and i + 1, for an even i.
  __device__ __forceinline__ void load_pair(uint32_t i, uint32_t &first, uint32_t &second) const {
    asm volatile("ld.shared.v2.u32 {%0, %1}, [%2];"
                 : "=r"(first), "=r"(second)
                 : "r"(address + 4 * i)
                 : "memory");
  }

  // Does nothing unless i is below `end`.
  __device__ __forceinline__ void store_within(uint32_t end, uint32_t i, uint32_t word) const {
    asm volatile("{ .reg .pred p; setp.lt.u32 p, %0, %1; @p st.shared.u32 [%2], %3; }" ::"r"(i),
                 "r"(end), "r"(address + 4 * i), "r"(word)
                 : "memory");
  }

  // Adds one atomically, and returns the old value.
  __device__ __forceinline__ uint32_t increment(uint32_t i) const {
    uint32_t old;
    asm volatile("atom.shared.add.u32 %0, [%1], 1;" : "=r"(old) : "r"(address + 4 * i) : "memory");
    return old;
  }
#else
  uint32_t load(uint32_t i) const { return pointer()[i]; }
  void load_pair(uint32_t i, uint32_t &first, uint32_t &second) const {
    first = load(i), second = load(i + 1);
  }
  void store_within(uint32_t end, uint32_t i, uint32_t word) const {
    if (i < end)
      pointer()[i] = word;
  }
  uint32_t increment(uint32_t i) const { return pointer()[i]++; }
#endif
};

} // namespace kiln
