// Carry chains over 32-bit words. Each PTX operation has a portable equivalent, so the same
// multiplier runs, word for word, without a card.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

// Forces inlining on the card only: the host's compiler would take minutes over it.
#ifdef __CUDACC__
#define KILN_HOT __device__ __forceinline__
#else
#define KILN_HOT inline __attribute__((noinline))
#endif

namespace kiln {

// Sets the two words to a * b, in one IMAD.WIDE.
__device__ __forceinline__ void set_product(uint32_t &low, uint32_t &high, uint32_t a, uint32_t b) {
#ifdef __CUDACC__
  asm volatile("{.reg .u64 t; mul.wide.u32 t, %2, %3; mov.b64 {%0, %1}, t;}"
               : "=r"(low), "=r"(high)
               : "r"(a), "r"(b));
#else
  low = a * b;
  high = uint64_t(a) * b >> 32;
#endif
}

// One chain of additions or of subtractions, lowest word first. The card has a single
// carry flag, so a chain must end before the next begins. `started` is known at
// compile time wherever loops are unrolled.
class Chain {
  bool started = false;

#ifdef __CUDACC__
public:
  __device__ __forceinline__ uint32_t add(uint32_t a, uint32_t b) {
    uint32_t sum;
    if (started)
      asm volatile("addc.cc.u32 %0, %1, %2;" : "=r"(sum) : "r"(a), "r"(b));
    else
      asm volatile("add.cc.u32 %0, %1, %2;" : "=r"(sum) : "r"(a), "r"(b));
    started = true;
    return sum;
  }

  __device__ __forceinline__ uint32_t sub(uint32_t a, uint32_t b) {
    uint32_t difference;
    if (started)
      asm volatile("subc.cc.u32 %0, %1, %2;" : "=r"(difference) : "r"(a), "r"(b));
    else
      asm volatile("sub.cc.u32 %0, %1, %2;" : "=r"(difference) : "r"(a), "r"(b));
    started = true;
    return difference;
  }

  // Adds a * b to the two words. The pair becomes one IMAD.WIDE.
  __device__ __forceinline__ void add_product(uint32_t &low, uint32_t &high, uint32_t a,
                                              uint32_t b) {
    if (started)
      asm volatile("madc.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;"
                   : "+r"(low), "+r"(high)
                   : "r"(a), "r"(b));
    else
      asm volatile("mad.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;"
                   : "+r"(low), "+r"(high)
                   : "r"(a), "r"(b));
    started = true;
  }
#else
  uint64_t carry = 0;

public:
  uint32_t add(uint32_t a, uint32_t b) {
    uint64_t sum = uint64_t(a) + b + carry;
    carry = sum >> 32;
    return uint32_t(sum);
  }

  uint32_t sub(uint32_t a, uint32_t b) {
    uint64_t difference = uint64_t(a) - b - carry;
    carry = difference >> 63;
    return uint32_t(difference);
  }

  void add_product(uint32_t &low, uint32_t &high, uint32_t a, uint32_t b) {
    uint64_t sum; // a * b + carry fits 64 bits
    carry = __builtin_add_overflow(uint64_t(a) * b + carry, uint64_t(high) << 32 | low, &sum);
    low = uint32_t(sum);
    high = sum >> 32;
  }
#endif

  // Ends a chain of subtractions: all ones if it borrowed, else zero.
  __device__ __forceinline__ uint32_t borrow_mask() { return sub(0, 0); }
};

} // namespace kiln
