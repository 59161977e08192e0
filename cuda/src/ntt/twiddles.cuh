// The layout of a twiddle table, after its two levels; see kiln_cuda.h.
#pragma once

#include "field/fr.cuh"
#include "launch.cuh"

namespace kiln {

// The low level again, in the form that multiplies faster.
__device__ inline FrFactor *low_factors(const kiln_twiddles &twiddles) {
  Fr *end = as<Fr>(twiddles.table) + (1u << twiddles.low_bits) + (1u << twiddles.high_bits);
  return reinterpret_cast<FrFactor *>(end);
}

} // namespace kiln
