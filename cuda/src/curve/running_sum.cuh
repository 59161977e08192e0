// Running sums of points in XYZZ coordinates: the loops where most of a proof's time goes.
//
// A kernel may have one Sum, and is launched on its sum_grid(). All 32 lanes must make each call
// but store() together. A sum with nothing to add passes wanted = false, and any readable term.
//
//   Sum()                                  the identity
//   start(const Total *, wanted)           before any addition; it reads the point only if wanted
//   add(const Term *, negate, wanted)      an affine point
//   add(const Total *, wanted)
//   turn()                                 multiplies by w, in a sum that has no affine terms
//   store(Total *)
//
// The formulas are madd-2008-s and add-2008-s, with signs chosen so that nearly every sum is an
// addend of a reduction. The state is (X, Y, -ZZ, ZZZ). For an affine term (x, y):
//
//   E = x * -ZZ + X             F = -y * ZZZ + Y            Q = X * E^2
//   X' = F^2 + E^3 - 2Q         Y' = F * (X' - Q) + Y * E^3
//   -ZZ' = -ZZ * E^2            ZZZ' = ZZZ * E^3
//
// That is the negative of the sum, so a flag flips at each addition, and the terms' signs follow
// it.
#pragma once

#include "curve/g1_sum.cuh"
#include "curve/g2_sum.cuh"
#include "field/tensor_field.cuh"
#include "field/word_field.cuh"

// launcher<Sum>, for the sum in the group on the stream's choice of field.
#define KILN_FOR_SUM(stream, group, launcher)                                                      \
  ((group) == KILN_G1 ? ((stream).tensor_field ? launcher<TensorG1Sum> : launcher<WordG1Sum>)      \
                      : ((stream).tensor_field ? launcher<TensorG2Sum> : launcher<WordG2Sum>))

#define KILN_SUM_KERNEL(Sum) __global__ __launch_bounds__(Sum::kThreads, Sum::kBlocks) void

namespace kiln::KILN_CURVE {

// Smaller blocks leave less of a small card's shared memory unused. WordField's must suit sm_75.
using WordG1Sum = G1Sum<WordField, 64>;
using WordG2Sum = G2Sum<WordField, 32>;
using TensorG1Sum = G1Sum<TensorField<128>, 128>;
using TensorG2Sum = G2Sum<TensorField<64>, 64>;

// A consumer card's multiprocessor has 100 KiB, of which CUDA takes 1 KiB for each block.
static_assert(TensorG1Sum::kBlocks * (TensorG1Sum::kSharedBytes + 1024) <= 100 << 10);

template <class Sum> Grid sum_grid(uint64_t sums) {
  return {uint32_t(ceil_div(sums * Sum::kLanes, Sum::kThreads)), Sum::kThreads, Sum::kSharedBytes};
}

// The number of this thread's sum in the grid.
template <class Sum> __device__ __forceinline__ uint32_t sum_index() {
  return thread_index() / Sum::kLanes;
}

} // namespace kiln::KILN_CURVE
