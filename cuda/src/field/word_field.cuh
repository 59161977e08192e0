// Montgomery's reduction of a Wide, on the integer multiplier. It stands in for a TensorField.
#pragma once

#include "field/wide.cuh"
#include "shared_memory.cuh"

namespace kiln {

struct WordField {
  static constexpr uint32_t kSharedBytes = 0;

  __device__ __forceinline__ explicit WordField(SharedAddress) {}

  // t / R modulo p, at most t / R + p. It needs t < (R - p) * R.
  KILN_HOT Fp reduce_loosely(const Wide &t) const {
    RowSum<FpParams> sum(t.w);
#pragma unroll
    for (int i = 0; i < Fp::N; i++)
      sum.reduce(i);
    Fp result;
    sum.finish(result.w);
    add_words<Fp::N>(result.w, result.w, t.w + Fp::N);
    return result;
  }

  // The same in [0, 1.0001p).
  KILN_HOT Fp reduce(const Wide &t) const {
    Fp loose = reduce_loosely(t);
    uint32_t odd[Fp::N + 1] = {};
    return sum_less_multiple(loose.w, odd, estimate_quotient(loose.w[Fp::N - 1] >> 12));
  }
};

} // namespace kiln
