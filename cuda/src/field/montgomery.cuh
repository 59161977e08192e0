// Montgomery multiplication, one row of products and one reduction step at a time.
#pragma once

#include "field/carry.cuh"

namespace kiln {

// A running total of rows, of which row i starts at word i. A 64-bit product fills an
// aligned register pair, so those that start on even and on odd words are kept in
// separate halves; each half of a row is then a single carry chain.
//
// Bound: if the multiplicands of every row sum to less than 2^(32N) - p, the total
// stays below 2^(32(N+1)) times its lowest word's weight, and no carry is lost.
template <class Params> class RowSum {
  static constexpr int N = Params::words;
  uint32_t halves[2][2 * N] = {};

public:
  RowSum() = default;

  // Starts from a total of N words.
  __device__ __forceinline__ explicit RowSum(const uint32_t *start) {
#pragma unroll
    for (int j = 0; j < N; j++)
      halves[0][j] = start[j];
  }

  // Adds factor * (the words of multiplicand from `first` up), at word i.
  __device__ __forceinline__ void add_row(int i, const uint32_t *multiplicand, uint32_t factor,
                                          int first = 0) {
    uint32_t *even = halves[i & 1] + i, *odd = halves[~i & 1] + i;
    Chain odd_chain, even_chain;
#pragma unroll
    for (int j = 1; j < N; j += 2)
      if (j >= first)
        odd_chain.add_product(odd[j], odd[j + 1], multiplicand[j], factor);
#pragma unroll
    for (int j = 0; j < N; j += 2)
      if (j >= first)
        even_chain.add_product(even[j], even[j + 1], multiplicand[j], factor);
    if (first < N - 1)
      even[N] = even_chain.add(even[N], 0);
  }

  // Adds the multiple of p that clears word i.
  __device__ __forceinline__ void reduce(int i) {
    uint32_t *even = halves[i & 1] + i, *odd = halves[~i & 1] + i;
    Chain odd_chain, even_chain;
    even[0] = odd_chain.add(even[0], odd[0]);
    uint32_t m = even[0] * Params::negated_inverse;
#pragma unroll
    for (int j = 1; j < N; j += 2)
      odd_chain.add_product(odd[j], odd[j + 1], Params::modulus(j), m);
#pragma unroll
    for (int j = 0; j < N; j += 2)
      even_chain.add_product(even[j], even[j + 1], Params::modulus(j), m);
    even[N] = even_chain.add(even[N], 0);
  }

  // After N reductions: the total over 2^(32N), which exceeds the products over
  // 2^(32N) by less than p.
  __device__ __forceinline__ void finish(uint32_t *result) const {
    Chain chain;
#pragma unroll
    for (int j = 0; j < N; j++)
      result[j] = chain.add(halves[0][N + j], halves[1][N + j]);
  }
};

} // namespace kiln
