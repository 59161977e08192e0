// Field elements that are small integers, as the values of nearly all rows over bit variables
// are. They are recognised and multiplied without branches, since neighbouring rows have
// different ones.
#pragma once

#include "field/fr.cuh"

namespace kiln {

// Adds a * factor to the number whose low words are `low`. The ninth word must not overflow.
__device__ __forceinline__ void add_multiple(Fr &low, uint32_t &top, const Fr &a, uint32_t factor) {
  Chain even;
#pragma unroll
  for (int i = 0; i < 8; i += 2)
    even.add_product(low.w[i], low.w[i + 1], a.w[i], factor);
  top = even.add(top, 0);
  Chain odd;
#pragma unroll
  for (int i = 1; i < 8; i += 2)
    odd.add_product(low.w[i], i < 7 ? low.w[i + 1] : top, a.w[i], factor);
}

struct Small {
  static constexpr uint32_t kBound = 1 << 27;

  uint32_t magnitude; // kBound or more if the element is not small
  bool negative;

  // The integer c is stored as x = cR - qr, where q has the sign of c and is about 2.2 c. As r is
  // 1 modulo 2^32, the low word of x is -q. So x is small if x + qr is a multiple of R, and that
  // multiple is c. For a negative q, the complement R - 1 - x plus |q|r is |c|R + R - 1.
  static __device__ __forceinline__ Small of(const Fr &x) {
    bool negative = int32_t(x.w[0]) > 0;
    uint32_t flip = negative ? ~0u : 0, top = 0, stray = 0;
    Fr low = Fr::from([&](int i) { return x.w[i] ^ flip; });
    add_multiple(low, top, Fr::from(Fr::modulus), negative ? x.w[0] : -x.w[0]);
#pragma unroll
    for (int i = 0; i < 8; i++)
      stray |= low.w[i] ^ flip;
    return {stray ? kBound : top, negative};
  }

  __device__ __forceinline__ bool fits() const { return magnitude < kBound; }

  // x or r - x, so at most r.
  __device__ __forceinline__ Fr with_sign(const Fr &x) const {
    Fr opposite = Fr::from(Fr::modulus);
    opposite.subtract_words(x);
    return Fr::from([&](int i) { return negative ? opposite.w[i] : x.w[i]; });
  }
};

// Returns a x + b y. The sum is below 2^28 r before it is reduced, which is done as in Fr::times.
__device__ __forceinline__ Fr combine(Small a, const Fr &x, Small b, const Fr &y) {
  Fr sum = Fr::zero(), excess = Fr::zero();
  uint32_t top = 0, excess_top = 0;
  add_multiple(sum, top, a.with_sign(x), a.magnitude);
  add_multiple(sum, top, b.with_sign(y), b.magnitude);
  uint32_t quotient = (uint64_t(top) << 32 | sum.w[7]) / (Fr::modulus(7) + 1);
  add_multiple(excess, excess_top, Fr::from(Fr::modulus), quotient);
  sum.subtract_words(excess);
  return sum.reduced();
}

} // namespace kiln
