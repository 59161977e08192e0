// Fp on cards with fast FP64: ten signed limbs of 39 bits, in Montgomery form with
// R = 2^390. A product of limbs is one DFMA, which sums its column approximately, and one
// 32-bit IMAD, which sums the column's low word exactly. While the approximation errs by
// less than 2^31, the two determine the column.
//
// Limbs lie in [-2^38, 2^38), so a value has one form. Values must stay within 2^388, which
// is 157p; R is over 629p. A product differs from the exact quotient by R by less than
// 0.52p. TestLimbRoundingErrors bounds the error of every column, in the order used here.
#pragma once

#include <cmath>
#include <cstring>

#include "field/fp.cuh"

#ifdef __CUDACC__
#define KILN_TABLE static __constant__
#else
#define KILN_TABLE static const
#endif

namespace kiln::limbs {

constexpr int kCount = 10, kBits = 39;

// A limb is stored with kOffset added, so the double's low word is the limb's.
constexpr double kOffset = 0x1.8p52 + 0x1p38;
constexpr uint32_t kHighWord = 0x43380000; // of 0x1.8p52

#define KILN_LIMBS_OF_P                                                                            \
  {-21845,       -9175552,     206158087504, 229909799157, -41019430385,                           \
   -66061295016, -89290891821, 59388928422,  246958955083, 872555476}
// 2^-39 modulo p, which is within 0.024p.
#define KILN_LIMBS_OF_FOLD                                                                         \
  {154747013120, 67379591199,   -86334727040, -245224433186, -186982857910,                        \
   250740039427, -190652481256, 267872615262, -18799078427,  -20450831}
KILN_TABLE double kModulus[] = KILN_LIMBS_OF_P, kFold[] = KILN_LIMBS_OF_FOLD;
constexpr uint64_t kNegatedInverse = 536870715389; // of p, modulo 2^39

__device__ __forceinline__ uint64_t bits_of(double d) {
  uint64_t bits;
  memcpy(&bits, &d, sizeof d);
  return bits;
}

__device__ __forceinline__ double from_words(uint32_t high, uint32_t low) {
#ifdef __CUDACC__
  return __hiloint2double(high, low);
#else
  uint64_t bits = uint64_t(high) << 32 | low;
  double d;
  memcpy(&d, &bits, sizeof d);
  return d;
#endif
}

// The word of high:low from `bit` up. As a funnel shift it merges with an addition.
__device__ __forceinline__ uint32_t word_at(uint32_t low, uint32_t high, int bit) {
#ifdef __CUDACC__
  return __funnelshift_r(low, high, bit);
#else
  return (uint64_t(high) << 32 | low) >> bit;
#endif
}

// The stored limb that is 2^38 less than the low 39 bits of high:low.
__device__ __forceinline__ double stored_limb(uint32_t high, uint32_t low) {
#ifdef __CUDACC__
  asm("lop3.b32 %0, %0, 127, %1, 0xea;" : "+r"(high) : "n"(kHighWord));
#else
  high = (high & 127) | kHighWord;
#endif
  return from_words(high, low);
}

// The register file yields two words a cycle, and a DFMA reads six. It is quicker if
// a row's products stay together, so that their common factor is read once. ptxas would
// scatter them, but moves nothing across this profiler event, which is otherwise idle.
// One for every two rows is enough.
__device__ __forceinline__ void hold_order() {
#ifdef __CUDACC__
  asm volatile("pmevent 0;");
#endif
}

// An integer, as an approximation and its exact low word.
struct Dual {
  double near;
  uint32_t low;

  static __device__ __forceinline__ Dual of(double stored) {
    return {stored - kOffset, uint32_t(bits_of(stored))};
  }

  __device__ __forceinline__ void add_product(Dual a, Dual b) {
#ifdef __CUDACC__
    asm volatile("fma.rn.f64 %0, %1, %2, %0;" : "+d"(near) : "d"(a.near), "d"(b.near));
    asm volatile("mad.lo.u32 %0, %1, %2, %0;" : "+r"(low) : "r"(a.low), "r"(b.low));
#else
    near = std::fma(a.near, b.near, near);
    low += a.low * b.low;
#endif
  }

  // Bits 32 to 82 of the integer plus `bias`, a multiple of 2^32. Without its low word the
  // integer is a multiple of 2^32 too, so rounding to one removes the error.
  __device__ __forceinline__ uint64_t high(double bias) const {
    return bits_of((near - from_words(kHighWord, low)) + (0x1.8p84 + 0x1.8p52 + bias));
  }
};

struct alignas(16) Number {
  double stored[kCount];

  static __device__ __forceinline__ Number of(const int64_t (&limbs)[kCount]) {
    Number n;
#pragma unroll
    for (int i = 0; i < kCount; i++)
      n.stored[i] = kOffset + limbs[i];
    return n;
  }

  static __device__ __forceinline__ Number zero() { return of({}); }
  static __device__ __forceinline__ Number one() {
    return of({13762350, 5780597760, -137223049952, -257394416602, 3717889551, -162825995361,
               178168830730, -31629561374, -3246372054, 45863725});
  }
  // 2^384 modulo p. A product with it is in Fp's Montgomery form.
  static __device__ __forceinline__ Number one_of_fp() {
    return of({218450, 91755520, 137442380512, -100074736022, -139561510042, 110857136273,
               -206602709565, -44133470330, -270566295279, -135620172});
  }

  // The words of `a`, shifted left. A shift of 6 keeps the element that they stand for.
  template <int shift> static __device__ __forceinline__ Number from(const Fp &a) {
    Fp biased = Fp::add_words(a, bias(shift));
    auto word = [&](int i) { return i >= 0 && i < Fp::N ? biased.w[i] : 0; };
    Number n;
#pragma unroll
    for (int i = 0; i < kCount; i++) {
      int end = kBits * i - shift + 32, w = end / 32, bit = end % 32; // of the low word
      uint32_t top_bias = i == kCount - 1 ? 64 : 0;
      n.stored[i] = stored_limb(word_at(word(w), word(w + 1), bit) | top_bias,
                                word_at(word(w - 1), word(w), bit));
    }
    return n;
  }

  // The value plus p, as words. The value must be within p.
  __device__ __forceinline__ Fp words() const {
    uint32_t w[Fp::N + 1] = {};
#pragma unroll
    for (int i = 0; i < kCount; i++) {
      uint64_t biased = bits_of(stored[i]) & ((1ull << kBits) - 1);
      int word = kBits * i / 32, shift = kBits * i % 32;
      w[word] |= biased << shift;
      w[word + 1] |= biased >> (32 - shift);
      if (shift + kBits > 64)
        w[word + 2] |= biased >> (64 - shift);
    }
    Fp result;
    Chain chain;
#pragma unroll
    for (int i = 0; i < Fp::N; i++)
      result.w[i] = chain.sub(w[i], bias(0).w[i]);
    return Fp::add_words(result, Fp::modulus());
  }

  // Of the value, not of its residue.
  __device__ __forceinline__ bool is_zero() const {
    for (double limb : stored)
      if (limb != kOffset)
        return false;
    return true;
  }

  // a - b - times * c, for small `times`.
  friend __device__ __forceinline__ Number difference(const Number &a, const Number &b,
                                                      const Number &c = zero(), int times = 0) {
    Number n;
    int32_t carry = 0;
#pragma unroll
    for (int i = 0; i < kCount; i++) {
      double limb = a.stored[i] - b.stored[i] + kOffset;
      if (times)
        limb = fma(c.stored[i] - kOffset, double(-times), limb);
      uint64_t bits = bits_of(limb) + carry;
      n.stored[i] = stored_limb(bits >> 32, bits);
      carry = int32_t((bits >> 32) - kHighWord) >> (kBits - 32);
    }
    return n;
  }

private:
  // 2^38 in each limb but the top one, shifted right.
  static __device__ __forceinline__ Fp bias(int shift) {
    Fp b{};
#pragma unroll
    for (int bit = kBits - 1; bit < kBits * (kCount - 1); bit += kBits)
      b.w[(bit - shift) / 32] |= 1u << (bit - shift) % 32;
    return b;
  }
};

// A number ready to be multiplied.
struct Factor {
  Dual limb[kCount];

  __device__ __forceinline__ Factor(Number n) {
#pragma unroll
    for (int i = 0; i < kCount; i++)
      limb[i] = Dual::of(n.stored[i]);
  }

  // `sign` is 1 or -1.
  __device__ __forceinline__ Factor(Number n, int sign) {
#pragma unroll
    for (int i = 0; i < kCount; i++)
      limb[i] = {(n.stored[i] - kOffset) * sign, uint32_t(bits_of(n.stored[i])) * sign};
  }
};

// The columns of a sum of products, and their Montgomery reduction.
class Columns {
  static constexpr int kFirstLong = 5, kLastLong = 12;
  Dual column[2 * kCount] = {};
  double aside[2 * kCount] = {};
  bool has_aside = false;
  double deficit = 0; // of each upper column

public:
  // Subtracts n * R. It must precede the products.
  __device__ __forceinline__ void subtract(Number n) {
#pragma unroll
    for (int i = 0; i < kCount; i++)
      column[kCount + i] = {-n.stored[i], 0 - uint32_t(bits_of(n.stored[i]))};
    deficit = kOffset;
  }

  // Adds limb i of b times a. Reading b only as it is needed saves registers.
  __device__ __forceinline__ void add_row(int i, const Factor &a, const Number &b) {
    Dual limb = Dual::of(b.stored[i]);
#pragma unroll
    for (int j = 0; j < kCount; j++)
      column[i + j].add_product(limb, a.limb[j]);
  }

  // Adds limb i times itself and twice the limbs above it.
  __device__ __forceinline__ void add_square_row(int i, const Factor &a) {
    Dual limb = a.limb[i], twice = {2 * limb.near, 2 * limb.low};
    column[2 * i].add_product(limb, limb);
#pragma unroll
    for (int j = i + 1; j < kCount; j++)
      column[i + j].add_product(twice, a.limb[j]);
  }

  // Adds a whole product, before another. Rounding errors grow with a sum, so the long
  // columns start afresh, and get their part back when they are complete.
  __device__ __forceinline__ void add_first_product(const Factor &a, const Number &b) {
#pragma unroll
    for (int i = 0; i < kCount; i++) {
      add_row(i, a, b);
      if (i % 2 == 1)
        hold_order();
    }
#pragma unroll
    for (int k = kFirstLong; k <= kLastLong; k++) {
      aside[k] = column[k].near;
      column[k].near = 0;
    }
    has_aside = true;
  }

  // Calls row(i) to add each row, and returns the total over R. The lowest column's limb
  // is folded into those above while the next row hides the wait for it.
  template <class Row> __device__ __forceinline__ Number reduce(Row row) {
    constexpr int64_t fold[] = KILN_LIMBS_OF_FOLD;
    row(0);
#pragma unroll
    for (int i = 0; i < kCount - 1; i++) {
      if (i % 2 == 0)
        hold_order();
      Dual limb = Dual::of(take_limb(i, 0));
      row(i + 1);
#pragma unroll
      for (int j = 0; j < kCount; j++)
        column[i + 1 + j].add_product(limb, {kFold[j], uint32_t(fold[j])});
    }
    hold_order();
    cancel(kCount - 1);
    Number result;
#pragma unroll
    for (int i = 0; i < kCount; i++)
      result.stored[i] = take_limb(kCount + i, deficit);
    return result;
  }

private:
  __device__ __forceinline__ Dual &complete(int k) {
    if (has_aside && k >= kFirstLong && k <= kLastLong)
      column[k].near += aside[k];
    return column[k];
  }

  // Splits column k, plus `bias`, into a stored limb and a carry.
  __device__ __forceinline__ double take_limb(int k, double bias) {
    Dual c = complete(k);
    uint64_t high = c.high(bias + 0x1p38);
    if (k + 1 < 2 * kCount) {
      column[k + 1].near = fma(c.near, 0x1p-39, column[k + 1].near);
      column[k + 1].low += word_at(high, high >> 32, kBits - 32);
    }
    return stored_limb(high, c.low);
  }

  // Adds the least multiple of p that leaves only a carry in column k. A fold is quicker,
  // but would leave the total 2^39 times too large.
  __device__ __forceinline__ void cancel(int k) {
    constexpr int64_t modulus[] = KILN_LIMBS_OF_P;
    Dual &c = complete(k);
    uint64_t biased = (c.high(0) << 32 | c.low) * kNegatedInverse + (1ull << 38);
    Dual m = Dual::of(stored_limb(biased >> 32, biased));
    c.near = fma(m.near, kModulus[0], c.near);
#pragma unroll
    for (int j = 1; j < kCount; j++)
      column[k + j].add_product(m, {kModulus[j], uint32_t(modulus[j])});
    column[k + 1].near = fma(c.near, 0x1p-39, column[k + 1].near);
    column[k + 1].low += uint32_t(bits_of(c.near + 0x1.8p91));
  }
};

// a * b / R - minus.
KILN_HOT Number product(const Factor &a, const Number &b, const Number &minus) {
  Columns sum;
  sum.subtract(minus);
  return sum.reduce([&](int i) { sum.add_row(i, a, b); });
}

// a * a / R.
KILN_HOT Number square(const Factor &a) {
  Columns sum;
  return sum.reduce([&](int i) { sum.add_square_row(i, a); });
}

// (a * b + sign * c * d) / R - minus.
KILN_HOT Number dot(const Number &a, const Number &b, int sign, const Number &c, const Number &d,
                    const Number &minus) {
  Columns sum;
  sum.subtract(minus);
  sum.add_first_product(a, b);
  Factor signed_c(c, sign);
  return sum.reduce([&](int i) { sum.add_row(i, signed_c, d); });
}

} // namespace kiln::limbs
