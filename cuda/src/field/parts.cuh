// Fp and Fp2 under one interface, in which each lane of an element holds one part of it. Two
// adjacent lanes share an element of Fp2, c0 in the even one, so it takes the registers and the
// slots that Fp does. All 32 lanes must multiply together.
#pragma once

#include "field/fp2.cuh"
#include "field/slot.cuh"
#include "field/wide.cuh"

namespace kiln::KILN_CURVE {

template <class F, class Slots> struct Parts;

template <class Slots> struct Parts<Fp, Slots> {
  static constexpr uint32_t kLanes = 1;

  static __device__ __forceinline__ Fp &own(Fp &a) { return a; }
  static __device__ __forceinline__ Fp one() { return Fp::one(); }
  static __device__ __forceinline__ Fp load_whole(Slots a) { return a.load(); }

  // With the bounds of wide_product and wide_square.
  static __device__ __forceinline__ Wide product(Slots a, Slots b) {
    return wide_product(a.load(), b.load());
  }
  static __device__ __forceinline__ Wide square(Slots a) { return wide_square(a.load()); }

  // 1 / a, given a function that inverts in Fp.
  template <class Invert> static __device__ __forceinline__ Fp inverse(Slots a, Invert invert) {
    return invert(a.load());
  }
};

template <class Slots> struct Parts<Fp2, Slots> {
  static constexpr uint32_t kLanes = 2;

  static __device__ __forceinline__ Fp &own(Fp2 &a) { return (&a.c0)[is_odd()]; }
  static __device__ __forceinline__ Fp one() { return is_odd() ? Fp::zero() : Fp::one(); }
  static __device__ __forceinline__ Fp2 load_whole(Slots a) { return {part(a, 0), part(a, 1)}; }

  // a0 * b0 + (4p - a1) * b1, or a0 * b1 + a1 * b0, for parts of at most 4p. Unrolled, the
  // loop makes affine sums 3 to 10% slower on an H200.
  static __device__ __forceinline__ Wide product(Slots a, Slots b) {
    __syncwarp();
    Wide sum = {};
#pragma unroll 1
    for (uint32_t i = 0; i < 2; i++) {
      Fp factor = part(a, i);
      negate_if<4>(factor, i > is_odd());
      sum += wide_product(factor, part(b, i ^ is_odd()));
    }
    return sum;
  }

  // (a0 + a1) * (a0 + 2p - a1), or 2 * a0 * a1, for parts below 1.9p.
  static __device__ __forceinline__ Wide square(Slots a) {
    __syncwarp();
    Fp negated = from_2p(other(a)), sum = plus(part(a, 0), other(a));
    Fp addend = Fp::from([&](int i) { return is_odd() ? 0 : negated.w[i]; });
    return wide_product(sum, plus(a.load(), addend));
  }

  // The conjugate over the norm.
  template <class Invert> static __device__ __forceinline__ Fp inverse(Slots a, Invert invert) {
    __syncwarp();
    Fp2 whole = load_whole(a);
    Fp scale = invert(called_dot(whole.c0, whole.c0, whole.c1, whole.c1));
    return called_product(is_odd() ? -a.load() : a.load(), scale);
  }

private:
  static __device__ __forceinline__ uint32_t is_odd() { return threadIdx.x % 2; }

  static __device__ __forceinline__ Fp part(Slots a, uint32_t i) {
    return Slots{a.address + (i - is_odd()) * kPieceBytes}.load();
  }
  static __device__ __forceinline__ Fp other(Slots a) { return part(a, 1 - is_odd()); }
};

} // namespace kiln::KILN_CURVE
