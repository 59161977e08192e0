// Montgomery's reduction of a Wide, on the integer multiplier. It stands in for a TensorField.
#pragma once

#include "field/wide.cuh"
#include "shared_memory.cuh"

namespace kiln::KILN_CURVE {

// Either field reduces a Wide whose high half is below this.
constexpr double kReducible = kRoomy ? kCapacity - 1 : kCapacity;

// The bound of either field's reduce_loosely, given that of the high half.
constexpr double loosely_reduced(double high) {
  return kRoomy && high + 1 > kTight ? high + 1 : kTight;
}

struct WordField {
  static constexpr uint32_t kSharedBytes = 0;

  __device__ __forceinline__ explicit WordField(SharedAddress) {}

  // t / R modulo p, at most t / R + p. Without room for that, it is tight.
  KILN_HOT Fp reduce_loosely(const Wide &t) const {
    if constexpr (kRoomy) {
      Fp result = reduce_low_half(t);
      add_words<Fp::N>(result.w, result.w, t.w + Fp::N);
      return result;
    } else {
      return reduce(t);
    }
  }

  // The same in [0, 1.0001p).
  KILN_HOT Fp reduce(const Wide &t) const {
    uint32_t odd[Fp::N + 1] = {};
    if constexpr (kRoomy) {
      Fp loose = reduce_loosely(t);
      return sum_less_multiple(loose.w, odd, estimate_quotient(loose.w[Fp::N - 1] >> 12));
    } else {
      // The halves' sum may exceed R, so they are added only with the multiple of p.
      Fp low = reduce_low_half(t);
#pragma unroll
      for (int i = 0; i < Fp::N; i++)
        odd[i] = t.w[Fp::N + i];
      uint32_t top = (low.w[Fp::N - 1] >> 12) + (odd[Fp::N - 1] >> 12);
      return sum_less_multiple(low.w, odd, estimate_quotient(top));
    }
  }

private:
  // At most p.
  static __device__ __forceinline__ Fp reduce_low_half(const Wide &t) {
    RowSum<FpParams> sum(t.w);
#pragma unroll
    for (int i = 0; i < Fp::N; i++)
      sum.reduce(i);
    Fp result;
    sum.finish(result.w);
    return result;
  }
};

} // namespace kiln::KILN_CURVE
