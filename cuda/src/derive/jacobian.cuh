// Points of G1 in Jacobian coordinates, whose doubling is the cheapest.
//
// No formula involves the curve's constant b. The x and y of points that share a z may
// therefore be treated as affine, on an isomorphic curve; multiplying a result's z by the
// shared one brings it back.
#pragma once

#include "curve/xyzz.cuh"

namespace kiln {

// (x/z^2, y/z^3). All words of the identity's z are zero, and no other point's z is a multiple
// of p.
struct Jacobian {
  Fp x, y, z;

  __device__ __forceinline__ bool is_identity() const { return z.is_blank(); }
  __device__ __forceinline__ Jacobian operator-() const { return {x, -y, z}; }
};

// The sum with p is below 3p, so the half stays below 2p.
__device__ __forceinline__ Fp halved(const Fp &a) {
  uint32_t odd = 0 - (a.w[0] & 1);
  Fp even = Fp::add_words(a, Fp::from([&](int i) { return FpParams::modulus(i) & odd; }));
  return Fp::from(
      [&](int i) { return even.w[i] >> 1 | (i + 1 < Fp::N ? even.w[i + 1] << 31 : 0); });
}

// Every product is a call, which keeps a kernel within the instruction cache. An H200 then
// makes 18.7 million scalar multiplications a second, and 16.5 million with them inlined.
static __device__ __noinline__ Fp square_of(Fp a) { return a.squared(); }

// 4M + 3S, with two products sharing a reduction. Taking yz for the new z, not 2yz, leaves
// one halving in place of the usual small multiples.
KILN_HOT Jacobian doubled(const Jacobian &a) {
  Fp xx = square_of(a.x), yy = square_of(a.y), z = called_product(a.y, a.z);
  Fp slope = xx + halved(xx), s = called_product(a.x, yy);
  Fp x = square_of(slope) - s - s;
  return {x, called_dot(slope, s - x, -yy, yy), z};
}

struct MixedSum {
  Jacobian point;
  Fp z_ratio; // to the Jacobian operand's z, if the operands are finite and differ in x
};

// a + (x, y): 8M + 3S, with two products sharing a reduction.
KILN_HOT MixedSum mixed_sum(const Jacobian &a, Fp x, const Fp &y) {
  if (a.is_identity())
    return {{x, y, Fp::one()}, {}};
  Fp zz = square_of(a.z), h = called_product(x, zz) - a.x;
  Fp r = called_product(y, called_product(zz, a.z)) - a.y;
  if (h.is_zero())
    return {r.is_zero() ? doubled(a) : Jacobian{}, {}};
  Fp z = called_product(a.z, h), hh = square_of(h);
  Fp hhh = called_product(h, hh), v = called_product(a.x, hh);
  x = square_of(r) - hhh - v - v;
  return {{x, called_dot(r, v - x, -a.y, hhh), z}, h};
}

// Multiplies x by factor^2 and y by factor^3.
__device__ __forceinline__ void rescale(Fp &x, Fp &y, const Fp &factor) {
  Fp square = square_of(factor);
  x = called_product(x, square);
  y = called_product(y, called_product(square, factor));
}

// The sum is taken on the curve on which b is affine. The points must not be passed by value:
// `moved` is a partial copy of one, which nvcc miscompiles (see kLargestParameter).
KILN_HOT Jacobian sum(const Jacobian &a, const Jacobian &b) {
  if (a.is_identity())
    return b;
  if (b.is_identity())
    return a;
  Jacobian moved = a;
  rescale(moved.x, moved.y, b.z);
  Jacobian total = mixed_sum(moved, b.x, b.y).point;
  return {total.x, total.y, called_product(total.z, b.z)};
}

} // namespace kiln
