// Fp and Fp2 in limbs, with products as calls on operands in memory. Such a call moves no
// registers, and a loop of them fits the instruction cache; inlined, a point addition is
// 90 KB of code, and spends longer waiting for it than it saves.
#pragma once

#include "field/fp2.cuh"
#include "field/limbs.cuh"

namespace kiln {

template <class F> struct LimbElement {
  static constexpr int kParts = sizeof(F) / sizeof(Fp);
  limbs::Number part[kParts];

  template <class Part> static __device__ __forceinline__ LimbElement from_parts(Part part) {
    if constexpr (kParts == 1)
      return {{part(0)}};
    else
      return {{part(0), part(1)}};
  }

  static __device__ __forceinline__ LimbElement real(const limbs::Number &n) {
    return from_parts([&](int i) { return i ? limbs::Number::zero() : n; });
  }

  template <int shift> static __device__ __forceinline__ LimbElement from(const F &a) {
    if constexpr (kParts == 1)
      return {{limbs::Number::from<shift>(a)}};
    else
      return {{limbs::Number::from<shift>(a.c0), limbs::Number::from<shift>(a.c1)}};
  }

  __device__ __forceinline__ F words() const {
    if constexpr (kParts == 1)
      return part[0].words();
    else
      return {part[0].words(), part[1].words()};
  }

  __device__ __forceinline__ bool is_zero() const {
    return part[0].is_zero() && part[kParts - 1].is_zero();
  }

  // a - b - times * c.
  friend __device__ __forceinline__ LimbElement difference(const LimbElement &a,
                                                           const LimbElement &b,
                                                           const LimbElement &c, int times) {
    return from_parts([&](int i) { return difference(a.part[i], b.part[i], c.part[i], times); });
  }

  friend __device__ __forceinline__ LimbElement operator-(const LimbElement &a,
                                                          const LimbElement &b) {
    return difference(a, b, b, 0);
  }
};

using LimbFp = LimbElement<Fp>;
using LimbFp2 = LimbElement<Fp2>;

namespace limbs {

static __device__ const Number kZero = {
    {kOffset, kOffset, kOffset, kOffset, kOffset, kOffset, kOffset, kOffset, kOffset, kOffset}};

static __device__ __noinline__ void called_multiply(Number &a, const Number &b,
                                                    const Number &minus) {
  a = product(a, b, minus);
}

// Part i of a * b, less `minus`.
static __device__ __noinline__ Number called_part(int i, const LimbFp2 &a, const LimbFp2 &b,
                                                  const Number &minus) {
  return dot(a.part[0], b.part[i], 2 * i - 1, a.part[1], b.part[1 - i], minus);
}

} // namespace limbs

// a becomes a * b - minus.
template <class F>
__device__ __forceinline__ void multiply(LimbElement<F> &a, const LimbElement<F> &b,
                                         const LimbElement<F> &minus) {
  if constexpr (LimbElement<F>::kParts == 1)
    limbs::called_multiply(a.part[0], b.part[0], minus.part[0]);
  else
    a = {limbs::called_part(0, a, b, minus.part[0]), limbs::called_part(1, a, b, minus.part[1])};
}

static __device__ __noinline__ LimbFp square(const LimbFp &a) { return {limbs::square(a.part[0])}; }

__device__ __forceinline__ LimbFp2 square(const LimbFp2 &a) {
  return {limbs::called_part(0, a, a, limbs::kZero), limbs::called_part(1, a, a, limbs::kZero)};
}

} // namespace kiln
