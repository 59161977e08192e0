// Fp's words as plain integers, and their double-width products. Nothing here reduces: the caller
// keeps the bounds, and a WordField or a TensorField takes a Wide back to an element.
#pragma once

#include "field/fp.cuh"

namespace kiln::KILN_CURVE {

// Bounds are in multiples of p. This is R's.
constexpr double kCapacity = Fp::kCapacity;

// The bound of a full reduction, which the comments call tight.
constexpr double kTight = 1.0001;

// The bound of a * b / R, which is the high half of their Wide.
constexpr double high_half(double a, double b) { return a * b / kCapacity; }

// Whether R leaves room for loose reductions and Karatsuba's operands. BN254's does not.
constexpr bool kRoomy = kCapacity > 9;

// sum = a + b modulo 2^(32N). It may be either operand.
template <int N>
__device__ __forceinline__ void add_words(uint32_t *sum, const uint32_t *a, const uint32_t *b) {
  Chain chain;
#pragma unroll
  for (int i = 0; i < N; i++)
    sum[i] = chain.add(a[i], b[i]);
}

template <int N>
__device__ __forceinline__ void subtract_words(uint32_t *difference, const uint32_t *a,
                                               const uint32_t *b) {
  Chain chain;
#pragma unroll
  for (int i = 0; i < N; i++)
    difference[i] = chain.sub(a[i], b[i]);
}

// a + b modulo R.
__device__ __forceinline__ Fp plus(Fp a, const Fp &b) {
  add_words<Fp::N>(a.w, a.w, b.w);
  return a;
}

// a - b modulo R.
__device__ __forceinline__ Fp minus(Fp a, const Fp &b) {
  subtract_words<Fp::N>(a.w, a.w, b.w);
  return a;
}

// K * p modulo R, as constants. K may be negative.
template <int K> __device__ __forceinline__ Fp times_p() {
  Fp multiple;
  int64_t carry = 0;
#pragma unroll
  for (int i = 0; i < Fp::N; i++) {
    carry += int64_t(FpParams::modulus(i)) * K;
    multiple.w[i] = carry;
    carry >>= 32;
  }
  return multiple;
}

// 2p - a, for a of at most 2p.
__device__ __forceinline__ Fp from_2p(const Fp &a) { return minus(times_p<2>(), a); }

// Subtracts 2p from any a that is not below it.
__device__ __forceinline__ Fp below_2p(const Fp &a) { return a + Fp::zero(); }

// Whether the low word is that of 0, p or 2p.
__device__ __forceinline__ bool may_be_zero(const Fp &a) {
  return a.w[0] == 0 || a.w[0] == FpParams::modulus(0) || a.w[0] == times_p<2>().w[0];
}

// Sets a to k - a if `wanted`, without a branch.
template <class F> __device__ __forceinline__ void subtract_from_if(F &a, const F &k, bool wanted) {
#ifdef __CUDACC__
  if constexpr (F::N == 12) {
    asm volatile(
        "{.reg .pred p; setp.ne.u32 p, %24, 0;"
        "@p sub.cc.u32 %0, %12, %0; @p subc.cc.u32 %1, %13, %1;"
        "@p subc.cc.u32 %2, %14, %2; @p subc.cc.u32 %3, %15, %3;"
        "@p subc.cc.u32 %4, %16, %4; @p subc.cc.u32 %5, %17, %5;"
        "@p subc.cc.u32 %6, %18, %6; @p subc.cc.u32 %7, %19, %7;"
        "@p subc.cc.u32 %8, %20, %8; @p subc.cc.u32 %9, %21, %9;"
        "@p subc.cc.u32 %10, %22, %10; @p subc.u32 %11, %23, %11;}"
        : "+r"(a.w[0]), "+r"(a.w[1]), "+r"(a.w[2]), "+r"(a.w[3]), "+r"(a.w[4]), "+r"(a.w[5]),
          "+r"(a.w[6]), "+r"(a.w[7]), "+r"(a.w[8]), "+r"(a.w[9]), "+r"(a.w[10]), "+r"(a.w[11])
        : "r"(k.w[0]), "r"(k.w[1]), "r"(k.w[2]), "r"(k.w[3]), "r"(k.w[4]), "r"(k.w[5]), "r"(k.w[6]),
          "r"(k.w[7]), "r"(k.w[8]), "r"(k.w[9]), "r"(k.w[10]), "r"(k.w[11]), "r"(uint32_t(wanted)));
  } else
#endif
  {
    F difference = minus(k, a);
    a = F::from([&](int i) { return wanted ? difference.w[i] : a.w[i]; });
  }
}

// Sets a to K * p - a if `wanted`.
template <int K> __device__ __forceinline__ void negate_if(Fp &a, bool wanted) {
  subtract_from_if(a, times_p<K>(), wanted);
}

// floor(v / p) or one less, given top = v * 2^20 / R to within 2 below, for v < 2^12 R. Before its
// floor, the estimate falls short of v / p by 2^-19 R / p for the top, and 2^-16 for the factor.
__device__ __forceinline__ uint32_t estimate_quotient(uint32_t top) {
  static_assert(kCapacity < 16 && 1 + 0x1p-19 * kCapacity + 0x1p-16 < kTight);
  constexpr uint32_t kFactor = kCapacity * 0x1p28;
  return uint64_t(top) * kFactor >> 48;
}

// even + odd - quotient * p, modulo R. Each array takes the products that start on its kind of
// word, so that each is one carry chain. odd[N] is scratch.
__device__ __forceinline__ Fp sum_less_multiple(uint32_t (&even)[Fp::N], uint32_t (&odd)[Fp::N + 1],
                                                uint32_t quotient) {
  Fp negated = times_p<-1>(), sum;
  Chain even_chain, odd_chain;
#pragma unroll
  for (int i = 0; i < Fp::N; i += 2)
    even_chain.add_product(even[i], even[i + 1], negated.w[i], quotient);
#pragma unroll
  for (int i = 1; i < Fp::N; i += 2)
    odd_chain.add_product(odd[i], odd[i + 1], negated.w[i], quotient);
  add_words<Fp::N>(sum.w, even, odd);
  return sum;
}

// An integer modulo R^2. It stands for the element whose words are w / R modulo p.
struct Wide {
  static constexpr int N = 2 * Fp::N;
  uint32_t w[N];

  __device__ __forceinline__ void operator+=(const Wide &other) { add_words<N>(w, w, other.w); }
  __device__ __forceinline__ void operator-=(const Wide &other) {
    subtract_words<N>(w, w, other.w);
  }

  // These add or subtract a * R, and so the element a.
  __device__ __forceinline__ void add_high(const Fp &a) {
    add_words<Fp::N>(w + Fp::N, w + Fp::N, a.w);
  }
  __device__ __forceinline__ void subtract_high(const Fp &a) {
    subtract_words<Fp::N>(w + Fp::N, w + Fp::N, a.w);
  }
};

// Goes between independent products. ptxas moves nothing across it, and would otherwise
// interleave their carry chains until it ran out of predicates.
__device__ __forceinline__ void finish_product() {
#ifdef __CUDACC__
  asm volatile("pmevent 0;");
#endif
}

// The product of two numbers of N words. Each diagonal i - j of the products a[i] * b[j] is one
// carry chain, shortest first, on the accumulator of its parity. Two chains end at each place, and
// neither carries out if `TopsFit`: the top words of a and b sum to less than 2^32.
template <int N, bool TopsFit>
__device__ __forceinline__ void multiply_words(uint32_t *product, const uint32_t *a,
                                               const uint32_t *b) {
  uint32_t sums[2][2 * N + 1] = {};
#pragma unroll
  for (int d = N - 1; d >= 0; d--) {
    uint32_t *sum = sums[d & 1] + d;
    Chain below, above;
    set_product(sum[0], sum[1], a[d], b[0]);
#pragma unroll
    for (int i = 1; i + d < N; i++)
      below.add_product(sum[2 * i], sum[2 * i + 1], a[i + d], b[i]);
    if (d == 0)
      break;
#pragma unroll
    for (int i = 0; i + d < N; i++)
      above.add_product(sum[2 * i], sum[2 * i + 1], a[i], b[i + d]);
    if (!TopsFit)
      sum[2 * (N - d)] = above.add(0, 0);
  }
  product[0] = sums[0][0];
  add_words<2 * N - 1>(product + 1, sums[0] + 1, sums[1] + 1);
}

namespace karatsuba {

constexpr int kHalf = Fp::N / 2;

// Adds the halves of a, and returns the carry.
__device__ __forceinline__ uint32_t add_halves(uint32_t *sum, const Fp &a) {
  Chain chain;
#pragma unroll
  for (int i = 0; i < kHalf; i++)
    sum[i] = chain.add(a.w[i], a.w[kHalf + i]);
  return chain.add(0, 0);
}

__device__ __forceinline__ void add_half_if(uint32_t *sum, const uint32_t *a, uint32_t wanted) {
  static_assert(!kRoomy || kHalf == 6);
#ifdef __CUDACC__
  asm volatile("{.reg .pred p; setp.ne.u32 p, %12, 0;"
               "@p add.cc.u32 %0, %0, %6; @p addc.cc.u32 %1, %1, %7; @p addc.cc.u32 %2, %2, %8;"
               "@p addc.cc.u32 %3, %3, %9; @p addc.cc.u32 %4, %4, %10; @p addc.u32 %5, %5, %11;}"
               : "+r"(sum[0]), "+r"(sum[1]), "+r"(sum[2]), "+r"(sum[3]), "+r"(sum[4]), "+r"(sum[5])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(a[4]), "r"(a[5]), "r"(wanted));
#else
  if (wanted)
    add_words<kHalf>(sum, sum, a);
#endif
}

// a * b by one level of Karatsuba: 108 products in 12 words. It needs a + b < R. The middle term
// a0 * b1 + a1 * b0 is then below R too, so it is computed modulo R.
__device__ __forceinline__ Wide multiply(const Fp &a, const Fp &b) {
  uint32_t sum_a[kHalf], sum_b[kHalf], middle[Fp::N];
  uint32_t carry_a = add_halves(sum_a, a), carry_b = add_halves(sum_b, b);
  multiply_words<kHalf, false>(middle, sum_a, sum_b);
  add_half_if(middle + kHalf, sum_b, carry_a);
  add_half_if(middle + kHalf, sum_a, carry_b);

  Wide product;
  multiply_words<kHalf, false>(product.w, a.w, b.w);
  multiply_words<kHalf, true>(product.w + Fp::N, a.w + kHalf, b.w + kHalf);
  subtract_words<Fp::N>(middle, middle, product.w);
  subtract_words<Fp::N>(middle, middle, product.w + Fp::N);
  Chain chain;
#pragma unroll
  for (int i = 0; i < Wide::N - kHalf; i++)
    product.w[kHalf + i] = chain.add(product.w[kHalf + i], i < Fp::N ? middle[i] : 0);
  return product;
}

} // namespace karatsuba

// a * b, for the operands that can_multiply allows. In 8 words, Karatsuba would trade 16 products
// for over 50 additions.
KILN_HOT Wide wide_product(const Fp &a, const Fp &b) {
  if constexpr (kRoomy) {
    return karatsuba::multiply(a, b);
  } else {
    Wide product;
    multiply_words<Fp::N, false>(product.w, a.w, b.w);
    return product;
  }
}

constexpr bool can_multiply(double a, double b) {
  return (kRoomy ? a + b : a > b ? a : b) < kCapacity;
}

// a^2 from the products of each word by itself and by twice the words above it: 78 in 12 words. It
// needs a < R / 2, so that the double fits and no diagonal's chain carries out.
KILN_HOT Wide wide_square(const Fp &a) {
  uint32_t sums[2][Wide::N + 1] = {};
#pragma unroll
  for (int d = Fp::N - 1; d >= 0; d--) {
    uint32_t *sum = sums[d & 1] + d;
    Chain chain;
#pragma unroll
    for (int i = 0, j = d; j < Fp::N; i++, j++) {
      uint32_t factor = d == 0 ? a.w[j] : __funnelshift_l(d == 1 ? 0 : a.w[j - 1], a.w[j], 1);
      if (i == 0)
        set_product(sum[0], sum[1], a.w[0], factor);
      else
        chain.add_product(sum[2 * i], sum[2 * i + 1], a.w[i], factor);
    }
  }
  Wide square;
  square.w[0] = sums[0][0];
  add_words<Wide::N - 1>(square.w + 1, sums[0] + 1, sums[1] + 1);
  return square;
}

constexpr bool can_square(double a) { return a < kCapacity / 2; }

} // namespace kiln::KILN_CURVE
