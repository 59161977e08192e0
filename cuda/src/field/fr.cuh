// The scalar field of BLS12-381. R is only 2.2 times r, so values are kept reduced.
#pragma once

#include "field/element.cuh"
#include "kiln_cuda.h"

namespace kiln {

struct FrParams {
  static constexpr int words = 8;
  static constexpr bool lazy = false;
  static constexpr uint32_t negated_inverse = 0xffffffff; // of the modulus, modulo 2^32

  static __device__ __forceinline__ uint32_t modulus(int i) {
    constexpr uint32_t w[] = {0x00000001, 0xffffffff, 0xfffe5bfe, 0x53bda402,
                              0x09a1d805, 0x3339d808, 0x299d7d48, 0x73eda753};
    return w[i];
  }
  static __device__ __forceinline__ uint32_t range(int i) { return modulus(i); }
  static __device__ __forceinline__ uint32_t one(int i) {
    constexpr uint32_t w[] = {0xfffffffe, 0x00000001, 0x00034802, 0x5884b7fa,
                              0xecbc4ff5, 0x998c4fef, 0xacc5056f, 0x1824b159};
    return w[i];
  }
  static __device__ __forceinline__ uint32_t r_squared(int i) {
    constexpr uint32_t w[] = {0xf3f29c6d, 0xc999e990, 0x87925c23, 0x2b6cedcb,
                              0x7254398f, 0x05d31496, 0x9f59ff11, 0x0748d9d9};
    return w[i];
  }
};

using Fr = Element<FrParams>;

__device__ __forceinline__ Fr to_fr(const kiln_scalar &scalar) {
  return Fr::from([&](int i) { return scalar.words[i]; });
}

// The `bits` bits of a 256-bit number from `first_bit` on; word(i) yields its words.
template <class Word>
__device__ __forceinline__ uint32_t bit_field(Word word, uint32_t first_bit, uint32_t bits) {
  uint32_t index = first_bit / 32, shift = first_bit % 32;
  uint32_t field = word(index) >> shift;
  if (shift + bits > 32 && index < 7)
    field |= word(index + 1) << (32 - shift);
  return field & ((1u << bits) - 1);
}

} // namespace kiln
