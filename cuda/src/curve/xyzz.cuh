// Points of y^2 = x^3 + b over Fp (G1) or Fp2 (G2). The formulas are those of the
// Explicit-Formulas Database for XYZZ coordinates. Nothing here is constant-time.
#pragma once

#include "field/fp2.cuh"
#include "kiln_cuda.h"

// The instance of a function template for a KILN_G1 or KILN_G2.
#define KILN_FOR_GROUP(group, function) ((group) == KILN_G1 ? function<Fp> : function<Fp2>)

namespace kiln::KILN_CURVE {

// Blocks of curve kernels have this many threads. Three of them leave a G1 thread 168
// registers, which hold a mixed addition; a G2 thread needs all 255.
constexpr uint32_t kCurveThreads = 128;
template <class F> constexpr uint32_t kCurveBlocks = sizeof(F) == sizeof(Fp) ? 3 : 2;
#define KILN_CURVE_KERNEL(F) __global__ __launch_bounds__(kCurveThreads, kCurveBlocks<F>) void

// The endomorphism: multiplying a point's x by this cube root of unity in Fp multiplies the point
// by w, a cube root of unity in Fr. The code calls that turning the point. Turning it twice takes
// the other group's constant.
template <class F, bool Twice = false> __device__ __forceinline__ Fp turning_factor() {
  constexpr bool kFirst = (sizeof(F) == sizeof(Fp)) != Twice;
  return Fp::from([](int i) { return kFirst ? FpParams::beta(i) : FpParams::beta_squared(i); });
}

// Coordinates are reduced. All the groups have odd order, so only the identity has y = 0.
template <class F> struct Affine {
  F x, y;

  __device__ __forceinline__ bool is_identity() const { return y.is_blank(); }
};

// (x/zz, y/zzz), with zz^3 = zzz^2. All words of the identity's zz are zero, so zeroed memory
// holds identities; no other point's zz is a multiple of p.
template <class F> struct Xyzz {
  F x, y, zz, zzz;

  static __device__ __forceinline__ Xyzz identity() { return {}; }
  static __device__ __forceinline__ Xyzz of(const Affine<F> &a) {
    return a.is_identity() ? identity() : Xyzz{a.x, a.y, F::one(), F::one()};
  }
  __device__ __forceinline__ bool is_identity() const { return zz.is_blank(); }

  __device__ __forceinline__ Xyzz reduced() const {
    return {x.reduced(), y.reduced(), zz.reduced(), zzz.reduced()};
  }

  // madd-2008-s: 8M + 2S, with two products sharing a reduction.
  __device__ __forceinline__ void add(const Affine<F> &other) {
    if (other.is_identity())
      return;
    if (is_identity()) {
      *this = {other.x, other.y, F::one(), F::one()};
      return;
    }
    combine(other.x * zz - x, other.y * zzz - y);
  }

  // add-2008-s: 12M + 2S. This point is rescaled to the common denominator, after which
  // the rest is as above.
  __device__ __forceinline__ void add(const Xyzz &other) {
    if (other.is_identity())
      return;
    if (is_identity()) {
      *this = other;
      return;
    }
    x = x * other.zz;
    F p = other.x * zz - x;
    zz = zz * other.zz;
    y = y * other.zzz;
    F r = other.y * zzz - y;
    zzz = zzz * other.zzz;
    combine(p, r);
  }

  // The call takes the address of a copy, so that the caller's point can stay in registers.
  static __device__ __forceinline__ Xyzz doubled(const Xyzz &a) {
    Xyzz copy = a;
    double_in_place(copy);
    return copy;
  }

  // The affine form, given 1/zzz.
  __device__ __forceinline__ Affine<F> to_affine(const F &zzz_inverse) const {
    if (is_identity())
      return {};
    F z_inverse = product(zz, zzz_inverse);
    return {product(x, product(z_inverse, z_inverse)).reduced(), product(y, zzz_inverse).reduced()};
  }

  // A field multiplication for code that runs rarely, where size matters more than speed.
  static __device__ __forceinline__ F product(const F &a, const F &b) {
    if constexpr (sizeof(F) == sizeof(Fp))
      return called_product(a, b);
    else
      return a * b;
  }

private:
  // dbl-2008-s-1, for a = 0. It is rare, so it stays out of line.
  static __device__ __noinline__ void double_in_place(Xyzz &a) {
    if (a.is_identity())
      return;
    F u = a.y + a.y, v = product(u, u), w = product(u, v), s = product(a.x, v);
    F xx = product(a.x, a.x), m = xx + xx + xx;
    a.x = product(m, m) - s - s;
    a.y = product(m, s - a.x) - product(w, a.y);
    a.zz = product(v, a.zz);
    a.zzz = product(w, a.zzz);
  }

  // The common end of both additions, from the formulas' P = U2 - U1 and R = S2 - S1: the other
  // point's coordinates exceed this one's by p/zz and r/zzz.
  __device__ __forceinline__ void combine(const F &p, const F &r) {
    if (p.is_zero()) {
      *this = r.is_zero() ? doubled(*this) : identity();
      return;
    }
    F pp = p.squared(), ppp = p * pp, q = x * pp;
    zz = zz * pp;
    zzz = zzz * ppp;
    x = r.squared() - ppp - q - q;
    y = dot(r, q - x, -y, ppp);
  }
};

} // namespace kiln::KILN_CURVE
