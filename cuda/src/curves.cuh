// The choice of curve. CMakeLists.txt lists the files that are compiled once for each; the others
// are compiled for BLS12-381, or depend on no curve.
//
// All that depends on the curve is in the namespace kiln::KILN_CURVE. It is inline, so the source
// uses the same names for each curve, and the linker sees distinct ones.
#pragma once

#include "kiln_cuda.h"

#ifndef KILN_CURVE
#define KILN_CURVE bls12_381
// Only this curve has affine sums and the kernels that Filecoin's keys alone need.
#define KILN_FILECOIN_CURVE 1
#else
#define KILN_FILECOIN_CURVE 0
#endif

namespace kiln {
inline namespace KILN_CURVE {}
} // namespace kiln

#include "constants/bls12_381.cuh"
#include "constants/bn254.cuh"

// The functions of kiln_cuda.h that every curve defines. curves.cu calls those of a stream's curve.
#define KILN_ENTRY_POINTS                                                                          \
  struct EntryPoints {                                                                             \
    static decltype(kiln_field_probe) field_probe;                                                 \
    static decltype(kiln_wide_probe) wide_probe;                                                   \
    static decltype(kiln_merge_scalars) merge_scalars;                                             \
    static decltype(kiln_merge_points) merge_points;                                               \
    static decltype(kiln_ntt_twiddles) ntt_twiddles;                                               \
    static decltype(kiln_ntt) ntt;                                                                 \
    static decltype(kiln_multiply) multiply;                                                       \
    static decltype(kiln_bit_reverse) bit_reverse;                                                 \
    static decltype(kiln_sparse_product) sparse_product;                                           \
    static decltype(kiln_msm_prepare) msm_prepare;                                                 \
    static decltype(kiln_msm_prepare_eisenstein) msm_prepare_eisenstein;                           \
    static decltype(kiln_msm_accumulate) msm_accumulate;                                           \
    static decltype(kiln_msm_reduce) msm_reduce;                                                   \
    static decltype(kiln_msm_planes) msm_planes;                                                   \
  }

// A member of that curve's namespace.
#define KILN_OF_CURVE(curve, member)                                                               \
  ((curve) == KILN_BN254 ? kiln::bn254::member : kiln::bls12_381::member)

namespace kiln {

namespace bls12_381 {
KILN_ENTRY_POINTS;
}
namespace bn254 {
KILN_ENTRY_POINTS;
}

// The size of an XYZZ point.
inline uint64_t sum_bytes(int curve, int group) {
  return 4 * sizeof(uint32_t) * KILN_OF_CURVE(curve, FpParams::words) * (group == KILN_G1 ? 1 : 2);
}

} // namespace kiln
