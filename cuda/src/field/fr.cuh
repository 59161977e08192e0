// The scalar field, in Montgomery form with R = 2^256. On BLS12-381 R is only 2.2 times r, so
// values are kept reduced. Additions take a large share of an NTT's time, so this field has an
// arithmetic of its own that uses few of them.
#pragma once

#include "curves.cuh"
#include "field/carry.cuh"

namespace kiln::KILN_CURVE {

static_assert(FrParams::modulus(0) * FrParams::inverse == 1);
static_assert(FrParams::modulus(7) >> (FrParams::bits - 1) % 32 == 1);
static_assert(2 < kCapacityOf<FrParams>, "a sum must fit the words");

struct alignas(16) Fr {
  uint32_t w[8];

  template <class Word> static __device__ __forceinline__ Fr from(Word word) {
    return {{word(0), word(1), word(2), word(3), word(4), word(5), word(6), word(7)}};
  }

  static __device__ __forceinline__ uint32_t modulus(int i) { return FrParams::modulus(i); }

  static __device__ __forceinline__ Fr zero() { return {}; }
  static __device__ __forceinline__ Fr one() { return from(FrParams::one); }

  __device__ __forceinline__ bool is_zero() const {
    return (w[0] | w[1] | w[2] | w[3] | w[4] | w[5] | w[6] | w[7]) == 0;
  }

  // Compares the words as integers.
  __device__ __forceinline__ bool below(const Fr &bound) const {
    return Fr(*this).subtract_words(bound);
  }

  // The sum modulo R.
  static __device__ __forceinline__ Fr add_words(const Fr &a, const Fr &b) {
    Fr sum;
    Chain chain;
#pragma unroll
    for (int i = 0; i < 8; i++)
      sum.w[i] = chain.add(a.w[i], b.w[i]);
    return sum;
  }

  // Subtracts the words from `first` up, and returns all ones if that borrowed.
  __device__ __forceinline__ uint32_t subtract_words(const Fr &other, int first = 0) {
    Chain chain;
#pragma unroll
    for (int i = first; i < 8; i++)
      w[i] = chain.sub(w[i], other.w[i]);
    return chain.borrow_mask();
  }

  // Predicated additions take half the instructions of masked ones.
  __device__ __forceinline__ void add_modulus_if(uint32_t condition) {
#ifdef __CUDACC__
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %8, 0;"
                 "@p add.cc.u32 %0, %0, %9;"
                 "@p addc.cc.u32 %1, %1, %10;"
                 "@p addc.cc.u32 %2, %2, %11;"
                 "@p addc.cc.u32 %3, %3, %12;"
                 "@p addc.cc.u32 %4, %4, %13;"
                 "@p addc.cc.u32 %5, %5, %14;"
                 "@p addc.cc.u32 %6, %6, %15;"
                 "@p addc.u32 %7, %7, %16;"
                 "}"
                 : "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3]), "+r"(w[4]), "+r"(w[5]),
                   "+r"(w[6]), "+r"(w[7])
                 : "r"(condition), "n"(FrParams::modulus(0)), "n"(FrParams::modulus(1)),
                   "n"(FrParams::modulus(2)), "n"(FrParams::modulus(3)), "n"(FrParams::modulus(4)),
                   "n"(FrParams::modulus(5)), "n"(FrParams::modulus(6)), "n"(FrParams::modulus(7)));
#else
    if (condition)
      *this = add_words(*this, from(modulus));
#endif
  }

  // The representative below r, of any value below 2r.
  __device__ __forceinline__ Fr reduced() const {
    Fr less = *this;
    uint32_t borrow = less.subtract_words(from(modulus));
    return from([&](int i) { return borrow ? w[i] : less.w[i]; });
  }

  __device__ __forceinline__ Fr operator+(const Fr &b) const {
    return add_words(*this, b).reduced();
  }

  __device__ __forceinline__ Fr operator-(const Fr &b) const {
    Fr difference = *this;
    difference.add_modulus_if(difference.subtract_words(b));
    return difference;
  }

  __device__ __forceinline__ Fr operator-() const { return zero() - *this; }

  __device__ Fr operator*(Fr b) const;

  __device__ __forceinline__ Fr squared() const { return *this * *this; }

  // Converts from Montgomery form.
  __device__ __forceinline__ Fr to_integer() const { return Fr{{1}} * *this; }

  // The product of a value below 2r with an integer below 2^28. The quotient by r comes from the
  // top words, and falls short by less than 2.
  __device__ __forceinline__ Fr times(uint32_t small) const {
    static_assert(1 + (0x1p29 + 1) / FrParams::modulus(7) < 2);
    uint64_t carry = 0;
    auto multiple = [&](const Fr &a, uint32_t factor) {
      Fr product;
      carry = 0;
#pragma unroll
      for (int i = 0; i < 8; i++)
        product.w[i] = carry = (carry >> 32) + uint64_t(a.w[i]) * factor;
      return product;
    };
    Fr product = multiple(*this, small);
    product.subtract_words(multiple(from(modulus), carry / (modulus(7) + 1)));
    return product.reduced();
  }
};

// A sum of rows of products, with Montgomery's reduction. As in RowSum, products that start
// on even and on odd words are kept apart.
//
// Subtracting m r clears a word that holds m r modulo 2^32. That is done by adding m (R - r), and
// taking m R off at the end. On BLS12-381 m is the word itself, and the low words of R - r are
// 2^32 - 1 and 0, which need no multiplier.
template <int Reductions> class FrRows {
  uint32_t halves[2][Reductions + 9] = {};
  Fr multiples = {}; // the m, in the top words

  static constexpr bool kPlainLowWords =
      FrParams::complement(0) == ~0u && FrParams::complement(1) == 0;

  // These two end a chain with m times every second word of R - r, from `first` up.
  static __device__ __forceinline__ void add_even(uint32_t *even, Chain &chain, int first,
                                                  uint32_t m) {
#pragma unroll
    for (int j = first; j < 8; j += 2)
      chain.add_product(even[j], even[j + 1], FrParams::complement(j), m);
    even[8] = chain.add(even[8], 0);
  }
  template <bool Wide>
  static __device__ __forceinline__ void add_odd(uint32_t *odd, Chain &chain, int first,
                                                 uint32_t m) {
#pragma unroll
    for (int j = first; j < 8; j += 2)
      chain.add_product(odd[j], odd[j + 1], FrParams::complement(j), m);
    if (Wide)
      odd[9] = chain.add(odd[9], 0);
  }

public:
  // Adds multiplicand * factor at word i. With a single row at each word, the total stays
  // within nine words of it; otherwise set Wide.
  template <bool Wide>
  __device__ __forceinline__ void add_row(int i, const Fr &multiplicand, uint32_t factor) {
    uint32_t *even = halves[i & 1] + i, *odd = halves[~i & 1] + i;
    Chain odd_chain, even_chain;
#pragma unroll
    for (int j = 1; j < 8; j += 2)
      odd_chain.add_product(odd[j], odd[j + 1], multiplicand.w[j], factor);
    if (Wide)
      odd[9] = odd_chain.add(odd[9], 0);
#pragma unroll
    for (int j = 0; j < 8; j += 2)
      even_chain.add_product(even[j], even[j + 1], multiplicand.w[j], factor);
    even[8] = even_chain.add(even[8], 0);
  }

  template <bool Wide> __device__ __forceinline__ void reduce(int i) {
    uint32_t *even = halves[i & 1] + i, *odd = halves[~i & 1] + i;
    Chain odd_chain, even_chain;
    uint32_t &m = multiples.w[8 - Reductions + i];
    if constexpr (kPlainLowWords) {
      m = even_chain.add(even[0], odd[0]);
      odd[1] = even_chain.add(odd[1], m);
      add_even(even, even_chain, 2, m);
      add_odd<Wide>(odd, odd_chain, 3, m);
    } else {
      even[0] = odd_chain.add(even[0], odd[0]);
      m = even[0] * FrParams::inverse;
      add_odd<Wide>(odd, odd_chain, 1, m);
      add_even(even, even_chain, 0, m);
    }
  }

  // The rows' total over 2^(32 Reductions), modulo r. As an integer that quotient must be
  // below r; the reductions take off less than r.
  __device__ __forceinline__ Fr finish() const {
    Fr result = Fr::add_words(Fr::from([&](int j) { return halves[0][Reductions + j]; }),
                              Fr::from([&](int j) { return halves[1][Reductions + j]; }));
    result.add_modulus_if(result.subtract_words(multiples, 8 - Reductions));
    return result;
  }
};

KILN_HOT Fr Fr::operator*(Fr b) const {
  FrRows<8> rows;
#pragma unroll
  for (int i = 0; i < 8; i++) {
    rows.add_row<false>(i, *this, b.w[i]);
    rows.reduce<false>(i);
  }
  return rows.finish();
}

// A factor that is used many times, such as a twiddle, with a precomputed multiple for every
// two words of the other factor. The rows of products then overlap, and need three reduction
// steps instead of eight: 82 word multiplications instead of 112, or on BN254 91 instead of 136.
struct FrFactor {
  static constexpr int kParts = 4, kWords = 8 / kParts, kReductions = kWords + 1;
  Fr parts[kParts]; // the integer, times 2^(32 (kWords i + kReductions))

  static __device__ FrFactor of(const Fr &value) {
    FrFactor factor;
    Fr part = value.to_integer();
    for (int word = 0; word < kReductions + 8; word++) {
      if (word >= kReductions && (word - kReductions) % kWords == 0)
        factor.parts[(word - kReductions) / kWords] = part;
      part = part.times(1 << 16).times(1 << 16);
    }
    return factor;
  }

  // b may be any 256 bits. The result is below r.
  KILN_HOT Fr operator*(Fr b) const {
    FrRows<kReductions> rows;
#pragma unroll
    for (int i = 0; i < kWords; i++) {
#pragma unroll
      for (int part = 0; part < kParts; part++)
        rows.add_row<true>(i, parts[part], b.w[part * kWords + i]);
      rows.reduce<true>(i);
    }
    rows.reduce<false>(kWords);
    return rows.finish();
  }
};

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

} // namespace kiln::KILN_CURVE
