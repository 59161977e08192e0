// Where the rows of the domain lie in a vector: all at their indexes, or as a kiln_fold says.
#pragma once

#include "field/fr.cuh"
#include "launch.cuh"

namespace kiln {

struct Unfolded {
  static constexpr bool kFolded = false;

  __device__ __forceinline__ bool has(uint32_t) const { return true; }
  __device__ __forceinline__ uint32_t place(uint32_t row) const { return row; }
  __device__ __forceinline__ Fr weigh(const Fr &x) const { return x; }
};

struct Folded : kiln_fold {
  static constexpr bool kFolded = true;

  __device__ __forceinline__ bool has(uint32_t row) const { return place(row) < count; }
  __device__ __forceinline__ uint32_t place(uint32_t row) const { return row - first; }
  __device__ __forceinline__ Fr weigh(const Fr &x) const { return x * to_fr(weight); }

  __device__ __forceinline__ void add(Fr *values, uint32_t row, const Fr &weighted) const {
    if (has(row))
      values[place(row)] = values[place(row)] + weighted;
  }
};

// Whether a product rule's second matrix stands for ones.
template <class Fold> __device__ __forceinline__ bool is_ones(const kiln_block &b) {
  return Fold::kFolded && b.rows == 0;
}

} // namespace kiln
