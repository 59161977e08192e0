// What the running sums of both groups share. running_sum.cuh has the formulas.
#pragma once

#include "field/word_field.cuh"

namespace kiln::KILN_CURVE {

// The multiple of p that keeps E^3 - 2Q positive.
constexpr int kCubeOffset = kRoomy ? 4 : 3;

// E^3 - 2Q + kCubeOffset * p, given 2p - Q.
__device__ __forceinline__ Fp cube_less_2q(const Fp &cube, const Fp &negated_q) {
  Fp sum = plus(plus(cube, negated_q), negated_q);
  return kCubeOffset == 4 ? sum : plus(sum, times_p<kCubeOffset - 4>());
}

} // namespace kiln::KILN_CURVE
