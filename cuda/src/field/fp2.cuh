// Fp2 = Fp[u] / (u^2 + 1), with Fp's operations and its bound on both parts.
#pragma once

#include "field/fp.cuh"

namespace kiln::KILN_CURVE {

struct Fp2 {
  Fp c0, c1;

  static __device__ __forceinline__ Fp2 zero() { return {}; }
  static __device__ __forceinline__ Fp2 one() { return {Fp::one(), Fp::zero()}; }

  __device__ __forceinline__ bool is_blank() const { return c0.is_blank() && c1.is_blank(); }
  __device__ __forceinline__ bool is_zero() const { return c0.is_zero() && c1.is_zero(); }
  __device__ __forceinline__ Fp2 reduced() const { return {c0.reduced(), c1.reduced()}; }
  __device__ __forceinline__ Fp2 complement() const { return {c0.complement(), c1.complement()}; }
  __device__ __forceinline__ Fp2 operator-() const { return {-c0, -c1}; }

  friend __device__ __forceinline__ Fp2 operator+(const Fp2 &a, const Fp2 &b) {
    return {a.c0 + b.c0, a.c1 + b.c1};
  }

  friend __device__ __forceinline__ Fp2 operator-(const Fp2 &a, const Fp2 &b) {
    return {a.c0 - b.c0, a.c1 - b.c1};
  }

  // Four products and two reductions: 888 multiply-adds in 12 words, where Karatsuba takes 900.
  friend __device__ __forceinline__ Fp2 operator*(const Fp2 &a, const Fp2 &b) {
    return {called_dot(a.c0, b.c0, -a.c1, b.c1), called_dot(a.c0, b.c1, a.c1, b.c0)};
  }

  friend __device__ __forceinline__ Fp2 dot(const Fp2 &a, const Fp2 &b, const Fp2 &c,
                                            const Fp2 &d) {
    return a * b + c * d;
  }

  __device__ __forceinline__ Fp2 squared() const {
    return {called_product(c0 + c1, c0 - c1), called_product(c0 + c0, c1)};
  }
};

// The conjugate over the norm.
__device__ __forceinline__ Fp2 inverse(const Fp2 &a) {
  Fp scale = inverse(called_dot(a.c0, a.c0, a.c1, a.c1));
  return {called_product(a.c0, scale), called_product(-a.c1, scale)};
}

} // namespace kiln::KILN_CURVE
