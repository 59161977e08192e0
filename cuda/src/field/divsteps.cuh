// Inversion modulo an odd prime by Bernstein and Yang's division steps ("Fast constant-time
// gcd computation and modular inversion"), 30 at a time, until the gcd appears. For Fp
// that is as many instructions as 80 products, where a power takes 600 products.
#pragma once

#include "field/element.cuh"

namespace kiln {

template <class Params> struct Divsteps {
  using Value = Element<Params>;
  static constexpr int kBits = 30, kLimbs = 32 * Value::N / kBits + 1;
  static constexpr uint32_t kMask = (1u << kBits) - 1;

  // The top limb is signed, and the others are below 2^30.
  struct Integer {
    int32_t limb[kLimbs];
  };

  // A row of the matrix that takes (f, g) to 2^30 times their values 30 steps later. Its
  // magnitudes sum to 2^30 at most.
  struct Row {
    int32_t first, second;
  };

  static __device__ __forceinline__ Integer split(const Value &a) {
    Integer n;
#pragma unroll
    for (int i = 0; i < kLimbs; i++) {
      int word = i * kBits / 32;
      uint64_t pair = uint64_t(word + 1 < Value::N ? a.w[word + 1] : 0) << 32 | a.w[word];
      n.limb[i] = pair >> i * kBits % 32 & kMask;
    }
    return n;
  }

  // For n between -2p and p.
  static __device__ __forceinline__ Value join(const Integer &n) {
    Value a;
#pragma unroll
    for (int i = 0; i < Value::N; i++) {
      int limb = i * 32 / kBits, shift = i * 32 % kBits;
      a.w[i] = uint32_t(n.limb[limb]) >> shift | uint32_t(n.limb[limb + 1]) << (kBits - shift);
    }
    return is_negative(n) ? Value::add_words(a, Value::from(Params::range)) : a;
  }

  static __device__ __forceinline__ bool is_negative(const Integer &n) {
    return n.limb[kLimbs - 1] < 0;
  }

  static __device__ __forceinline__ bool is_zero(const Integer &n) {
    int32_t any = 0;
#pragma unroll
    for (int i = 0; i < kLimbs; i++)
      any |= n.limb[i];
    return any == 0;
  }

  // The steps depend on the lowest limbs alone. `delta` is the paper's, less a half.
  static __device__ __forceinline__ void steps(int32_t &delta, uint32_t f, uint32_t g, Row &for_f,
                                               Row &for_g) {
    uint32_t u = 1, v = 0, q = 0, r = 1;
#pragma unroll 10
    for (int i = 0; i < kBits; i++) {
      uint32_t sign = (delta >= 0 ? ~0u : 1) * (g & 1);
      bool swap = int32_t(sign) < 0;
      auto step = [=](uint32_t &a, uint32_t &b) {
        uint32_t kept = swap ? b : a;
        b += sign * a;
        a = kept;
      };
      step(f, g), step(u, q), step(v, r);
      delta = swap ? -delta : delta + 1;
      g >>= 1, u <<= 1, v <<= 1;
    }
    for_f = {int32_t(u), int32_t(v)};
    for_g = {int32_t(q), int32_t(r)};
  }

  // Spelt plainly, a product with a limb that is known to be positive takes three
  // instructions.
  static __device__ __forceinline__ void add_product(int64_t &sum, int32_t a, int32_t b) {
#ifdef __CUDACC__
    asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(sum) : "r"(a), "r"(b));
#else
    sum += int64_t(a) * b;
#endif
  }

  // (row . (a, b) + multiple * p) / 2^30, which must be whole.
  template <bool Modular = false>
  static __device__ __forceinline__ Integer combine(Row row, const Integer &a, const Integer &b,
                                                    int32_t multiple = 0) {
    Integer p = split(Value::modulus()), n;
    int64_t sum = 0;
#pragma unroll
    for (int i = 0; i < kLimbs; i++) {
      add_product(sum, row.first, a.limb[i]);
      add_product(sum, row.second, b.limb[i]);
      if (Modular)
        add_product(sum, multiple, p.limb[i]);
      if (i > 0)
        n.limb[i - 1] = sum & kMask;
      sum >>= kBits;
    }
    n.limb[kLimbs - 1] = sum;
    return n;
  }

  // The same modulo p, from and to values between -2p and p: p is added to a negative
  // operand, and then less than 2^30 p taken off to make the division exact.
  static __device__ __forceinline__ Integer combine_modulo(Row row, const Integer &a,
                                                           const Integer &b) {
    int32_t lift = (is_negative(a) ? row.first : 0) + (is_negative(b) ? row.second : 0);
    uint32_t low = uint32_t(row.first) * a.limb[0] + uint32_t(row.second) * b.limb[0];
    return combine<true>(row, a, b, lift - int32_t((lift - low * Params::negated_inverse) & kMask));
  }

  // Returns 1/a, or 0 for a = 0. Throughout, d a = f R^2 and e a = g R^2 modulo p; f ends as 1
  // or -1.
  static __device__ __forceinline__ Value inverse(const Value &a) {
    Integer f = split(Value::modulus()), g = split(a.reduced());
    Integer d = {}, e = split(Value::from(Params::r_squared));
    for (int32_t delta = 0; !is_zero(g);) {
      Row for_f, for_g;
      steps(delta, f.limb[0], g.limb[0], for_f, for_g);
      Integer next = combine(for_f, f, g);
      g = combine(for_g, f, g);
      f = next;
      next = combine_modulo(for_f, d, e);
      e = combine_modulo(for_g, d, e);
      d = next;
    }
    return is_negative(f) ? -join(d) : join(d);
  }
};

} // namespace kiln
