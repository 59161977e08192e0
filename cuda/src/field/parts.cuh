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

static_assert(can_multiply(2 * 4, 2 * 1.4 - 1) && 2 * high_half(4, 1.4) < 2, "multiply_apart");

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

  // Sets `to` to a * b, where the two lanes have different a and `to`. Each makes a whole product,
  // in Karatsuba's three, where they would share two products in four each. The parts of a are at
  // most 4p, and those of b below 1.4p. `to` may be either operand. As a loop over its products, it
  // gains nothing on an H200.
  template <class Field>
  static __device__ __noinline__ void multiply_apart(Field field, Slots to, Slots a, Slots b) {
    __syncwarp();
    Wide t = wide_product(part(a, 0), part(b, 0)), both = t;
    finish_product();
    Wide u = wide_product(part(a, 1), part(b, 1));
    finish_product();
    t -= u, both += u;
    t.add_high(times_p<2>());
    Fp c0 = field.reduce(t);
    t = wide_product(plus(part(a, 0), part(a, 1)), plus(part(b, 0), part(b, 1)).reduced());
    finish_product();
    t -= both;
    t.add_high(times_p<2>());
    Fp c1 = field.reduce(t);
    // The reduction has waited for the other lane's loads.
    slot_of(to, 0).store(c0), slot_of(to, 1).store(c1);
    __syncwarp();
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

  static __device__ __forceinline__ Slots slot_of(Slots a, uint32_t i) {
    return {a.address + (i - is_odd()) * kPieceBytes};
  }
  static __device__ __forceinline__ Fp part(Slots a, uint32_t i) { return slot_of(a, i).load(); }
  static __device__ __forceinline__ Fp other(Slots a) { return part(a, 1 - is_odd()); }
};

} // namespace kiln::KILN_CURVE
