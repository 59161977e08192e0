// Elements of a prime field, in Montgomery form with R = 2^(32N).
#pragma once

#include "constants/words.cuh"
#include "field/montgomery.cuh"

namespace kiln {

// Every operation takes and returns values below 2p.
template <class Params> struct alignas(16) Element {
  static constexpr int N = Params::words;
  static constexpr double kCapacity = kCapacityOf<Params>;
  // RowSum takes multiplicands that sum to 4p. A product then stays below 2p, and a dot below 4p.
  static_assert(4 < kCapacity - 1);

  uint32_t w[N];

  static __device__ __forceinline__ Element zero() { return {}; }
  static __device__ __forceinline__ Element one() { return from(Params::one); }
  static __device__ __forceinline__ Element modulus() { return from(Params::modulus); }

  template <class Word> static __device__ __forceinline__ Element from(Word word) {
    Element e;
#pragma unroll
    for (int i = 0; i < N; i++)
      e.w[i] = word(i);
    return e;
  }

  // Whether the words are all zero, which is stricter than is_zero.
  __device__ __forceinline__ bool is_blank() const { return same_words(zero()); }

  __device__ __forceinline__ bool is_zero() const { return is_blank() || same_words(modulus()); }

  // Compares the words as integers.
  __device__ __forceinline__ bool below(const Element &bound) const {
    uint32_t borrow;
    subtract_words(*this, bound, borrow);
    return borrow;
  }

  // The representative below p, of any value below 2p.
  __device__ __forceinline__ Element reduced() const { return minus_if_fits(modulus()); }

  friend __device__ __forceinline__ Element operator+(const Element &a, const Element &b) {
    return add_words(a, b).minus_if_fits(range());
  }

  friend __device__ __forceinline__ Element operator-(const Element &a, const Element &b) {
    uint32_t borrow;
    Element difference = subtract_words(a, b, borrow), correction = range();
#pragma unroll
    for (int i = 0; i < N; i++)
      correction.w[i] &= borrow;
    return add_words(difference, correction);
  }

  __device__ __forceinline__ Element operator-() const { return zero() - *this; }

  // The negative of a value that is at most p, in fewer steps.
  __device__ __forceinline__ Element complement() const {
    uint32_t borrow;
    return subtract_words(modulus(), *this, borrow);
  }

  // The result is below 4p^2/R + p.
  friend KILN_HOT Element operator*(const Element &a, const Element &b) {
    RowSum<Params> sum;
#pragma unroll
    for (int i = 0; i < N; i++) {
      sum.add_row(i, a.w, b.w[i]);
      sum.reduce(i);
    }
    return finish(sum);
  }

  // a * b + c * d with one reduction. That leaves less than 8p^2/R + p.
  friend KILN_HOT Element dot(const Element &a, const Element &b, const Element &c,
                              const Element &d) {
    RowSum<Params> sum;
#pragma unroll
    for (int i = 0; i < N; i++) {
      sum.add_row(i, a.w, b.w[i]);
      sum.add_row(i, c.w, d.w[i]);
      sum.reduce(i);
    }
    if constexpr (8 / kCapacity + 1 < 2)
      return finish(sum);
    else
      return finish(sum).minus_if_fits(range());
  }

  // Row i is word i times itself and twice the words above it, so each cross product
  // is made once. A row's multiplicand is below 4p.
  KILN_HOT Element squared() const {
    Element row = add_words(*this, *this);
    RowSum<Params> sum;
#pragma unroll
    for (int i = 0; i < N; i++) {
      row.w[i] = w[i];
      if (i + 1 < N)
        row.w[i + 1] = w[i + 1] << 1;
      sum.add_row(i, row.w, w[i], i);
      sum.reduce(i);
    }
    return finish(sum);
  }

  __device__ __forceinline__ Element to_montgomery() const {
    return *this * from(Params::r_squared);
  }

  // Converts from Montgomery form. The result is below p.
  __device__ __forceinline__ Element to_integer() const { return (*this * Element{{1}}).reduced(); }

  // The sum modulo R.
  static __device__ __forceinline__ Element add_words(const Element &a, const Element &b) {
    Element sum;
    Chain chain;
#pragma unroll
    for (int i = 0; i < N; i++)
      sum.w[i] = chain.add(a.w[i], b.w[i]);
    return sum;
  }

private:
  static __device__ __forceinline__ Element range() { return from(Params::range); }

  static __device__ __forceinline__ Element subtract_words(const Element &a, const Element &b,
                                                           uint32_t &borrow) {
    Element difference;
    Chain chain;
#pragma unroll
    for (int i = 0; i < N; i++)
      difference.w[i] = chain.sub(a.w[i], b.w[i]);
    borrow = chain.borrow_mask();
    return difference;
  }

  static __device__ __forceinline__ Element finish(const RowSum<Params> &sum) {
    Element result;
    sum.finish(result.w);
    return result;
  }

  __device__ __forceinline__ Element minus_if_fits(const Element &bound) const {
    uint32_t borrow;
    Element result = subtract_words(*this, bound, borrow);
#pragma unroll
    for (int i = 0; i < N; i++)
      result.w[i] = borrow ? w[i] : result.w[i];
    return result;
  }

  __device__ __forceinline__ bool same_words(const Element &other) const {
    uint32_t difference = 0;
#pragma unroll
    for (int i = 0; i < N; i++)
      difference |= w[i] ^ other.w[i];
    return difference == 0;
  }
};

} // namespace kiln
