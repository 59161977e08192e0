// The scalar field of BLS12-381, in Montgomery form with R = 2^256. R is only 2.2 times
// r, so values are kept reduced. Additions take a large share of an NTT's time, so this
// field has an arithmetic of its own that is sparing with them.
#pragma once

#include "field/carry.cuh"
#include "kiln_cuda.h"

namespace kiln {

struct alignas(16) Fr {
  uint32_t w[8];

  template <class Word> static __device__ __forceinline__ Fr from(Word word) {
    return {{word(0), word(1), word(2), word(3), word(4), word(5), word(6), word(7)}};
  }

  static __device__ __forceinline__ uint32_t modulus(int i) {
    constexpr uint32_t w[] = {0x00000001, 0xffffffff, 0xfffe5bfe, 0x53bda402,
                              0x09a1d805, 0x3339d808, 0x299d7d48, 0x73eda753};
    return w[i];
  }
  static __device__ __forceinline__ uint32_t one_word(int i) {
    constexpr uint32_t w[] = {0xfffffffe, 0x00000001, 0x00034802, 0x5884b7fa,
                              0xecbc4ff5, 0x998c4fef, 0xacc5056f, 0x1824b159};
    return w[i];
  }

  static __device__ __forceinline__ Fr zero() { return {}; }
  static __device__ __forceinline__ Fr one() { return from(one_word); }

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
                 "@p add.cc.u32 %0, %0, 0x00000001;"
                 "@p addc.cc.u32 %1, %1, 0xffffffff;"
                 "@p addc.cc.u32 %2, %2, 0xfffe5bfe;"
                 "@p addc.cc.u32 %3, %3, 0x53bda402;"
                 "@p addc.cc.u32 %4, %4, 0x09a1d805;"
                 "@p addc.cc.u32 %5, %5, 0x3339d808;"
                 "@p addc.cc.u32 %6, %6, 0x299d7d48;"
                 "@p addc.u32 %7, %7, 0x73eda753;"
                 "}"
                 : "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3]), "+r"(w[4]), "+r"(w[5]),
                   "+r"(w[6]), "+r"(w[7])
                 : "r"(condition));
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

  // The product with an integer below 2^28. The quotient by r comes from the top words, and
  // falls short by less than 1.2.
  __device__ __forceinline__ Fr times(uint32_t small) const {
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
// r is 1 modulo 2^32, so subtracting m r clears a word that holds m. That is done by adding
// m (R - r), whose low words 2^32 - 1 and 0 need no multiplier, and taking m R off at the end.
template <int Reductions> class FrRows {
  uint32_t halves[2][Reductions + 9] = {};
  Fr multiples = {}; // the m, in the top words

  static __device__ __forceinline__ uint32_t complement(int i) {
    constexpr uint32_t w[] = {0xffffffff, 0x00000000, 0x0001a401, 0xac425bfd,
                              0xf65e27fa, 0xccc627f7, 0xd66282b7, 0x8c1258ac};
    return w[i];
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
    uint32_t m = multiples.w[8 - Reductions + i] = even_chain.add(even[0], odd[0]);
    odd[1] = even_chain.add(odd[1], m);
#pragma unroll
    for (int j = 2; j < 8; j += 2)
      even_chain.add_product(even[j], even[j + 1], complement(j), m);
    even[8] = even_chain.add(even[8], 0);
#pragma unroll
    for (int j = 3; j < 8; j += 2)
      odd_chain.add_product(odd[j], odd[j + 1], complement(j), m);
    if (Wide)
      odd[9] = odd_chain.add(odd[9], 0);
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
// steps instead of eight: 82 word multiplications instead of 112.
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

} // namespace kiln
