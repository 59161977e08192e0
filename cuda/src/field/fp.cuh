// The base field. R is 9.84 times p on BLS12-381 and 5.29 times on BN254, so values may stay below
// 2p, and a product needs no final subtraction.
#pragma once

#include "curves.cuh"
#include "field/divsteps.cuh"
#include "field/element.cuh"

namespace kiln::KILN_CURVE {

using Fp = Element<FpParams>;

static_assert(FpParams::modulus(0) * FpParams::negated_inverse == ~0u);

// Products as calls, for code that would otherwise outgrow the instruction cache.
static __device__ __noinline__ Fp called_product(Fp a, Fp b) { return a * b; }
static __device__ __noinline__ Fp called_dot(Fp a, Fp b, Fp c, Fp d) { return dot(a, b, c, d); }

// Returns 1/a, or 0 for a = 0.
static __device__ __noinline__ Fp inverse(Fp a) { return Divsteps<FpParams>::inverse(a); }

} // namespace kiln::KILN_CURVE
