// The DFTs of two, four and eight values in a thread's registers. Value k of a DFT of n is the sum
// over j of value j times z^(8jk/n), for the curve's eighth root of unity z.
#pragma once

#include "field/fr.cuh"

namespace kiln::KILN_CURVE {

// FrFactor::of, at compile time, for the integer whose words are word(0) to word(7).
template <class Word> constexpr FrFactor constant_factor(Word word) {
  FrFactor factor = {};
  Fr x = {{word(0), word(1), word(2), word(3), word(4), word(5), word(6), word(7)}};
  for (int part = 0, doublings = 0; part < FrFactor::kParts; part++) {
    for (; doublings < 32 * (FrFactor::kWords * part + FrFactor::kReductions); doublings++) {
      Fr twice = {}, less = {};
      int64_t borrow = 0;
      for (int i = 0; i < 8; i++) {
        twice.w[i] = x.w[i] << 1 | (i ? x.w[i - 1] >> 31 : 0);
        borrow += int64_t(twice.w[i]) - FrParams::modulus(i);
        less.w[i] = borrow, borrow = borrow < 0 ? -1 : 0;
      }
      x = borrow ? twice : less;
    }
    factor.parts[part] = x;
  }
  return factor;
}

// In constant memory, their words are operands that take no registers.
static __constant__ FrFactor kFourthRoot = constant_factor(FrParams::fourth_root);
static __constant__ FrFactor kCosine = constant_factor(FrParams::eighth_cosine);
static __constant__ FrFactor kSine = constant_factor(FrParams::eighth_sine);

// (a, b) becomes (a + b, a - b), from and to values below r.
__device__ __forceinline__ void butterfly(Fr &a, Fr &b) {
  Fr difference = a - b;
  a = a + b, b = difference;
}

// The same with a sum below 2r, which will do for a product.
__device__ __forceinline__ void loose_butterfly(Fr &a, Fr &b) {
  Fr difference = a - b;
  a = Fr::add_words(a, b), b = difference;
}

// Winograd's, in four products where butterflies take five. With d(j) for x[j] - x[j + 4], the odd
// results are sums and differences of d(0), z^2 d(2), cosine (d(1) - d(3)) and sine (d(1) + d(3)).
// The inputs are below r. The first four results are below 2r, and the others below r.
__device__ __forceinline__ void dft8(Fr *x) {
#pragma unroll
  for (int j = 0; j < 4; j++)
    butterfly(x[j], x[j + 4]);
  butterfly(x[0], x[2]), butterfly(x[1], x[3]), loose_butterfly(x[5], x[7]);
  x[3] = kFourthRoot * x[3], x[6] = kFourthRoot * x[6];
  x[7] = kCosine * x[7], x[5] = kSine * x[5];
  butterfly(x[4], x[7]), butterfly(x[5], x[6]);
  loose_butterfly(x[0], x[1]), loose_butterfly(x[4], x[5]);
  loose_butterfly(x[2], x[3]), loose_butterfly(x[7], x[6]);
  const Fr results[8] = {x[0], x[4], x[2], x[7], x[1], x[6], x[3], x[5]};
#pragma unroll
  for (int j = 0; j < 8; j++)
    x[j] = results[j];
}

// Four DFTs of two, or two of four, with their values interleaved. All are below r.
__device__ __forceinline__ void short_dfts(Fr *x, uint32_t levels) {
#pragma unroll
  for (int j = 0; j < 4; j++)
    butterfly(x[j], x[j + 4]);
  if (levels == 1)
    return;
#pragma unroll
  for (int j = 0; j < 2; j++) {
    Fr even = x[j + 2];
    x[j + 2] = x[j + 4], x[j + 6] = kFourthRoot * x[j + 6];
    butterfly(x[j], even), butterfly(x[j + 2], x[j + 6]);
    x[j + 4] = even;
  }
}

} // namespace kiln::KILN_CURVE
