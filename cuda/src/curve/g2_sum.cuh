// A running sum in G2, on two adjacent lanes. running_sum.cuh has the interface and the formulas.
#pragma once

#include "curve/sum_terms.cuh"
#include "curve/xyzz.cuh"
#include "field/slot.cuh"

namespace kiln::KILN_CURVE {

// Bounds on each part, in multiples of p. Every reduction is tight, and so are E, F and X'.
namespace g2_bounds {

// Y' is the sum of two products. No other coordinate, nor a term's, is as large.
constexpr double kCoordinate = 2 * kTight;
// X' - Q, which multiplies F. Without room for its parts' sum, it is brought below 2p.
constexpr double kFactorOfF = kRoomy ? kTight + 2 : 2;

// Whether G2Sum::multiply may take a and b. It adds p R to keep a0 * b0 - a1 * b1 positive.
constexpr bool can_multiply_in_fp2(double a, double b) {
  return can_multiply(2 * a, 2 * b) && high_half(a, b) <= 1 &&
         high_half(2 * a, 2 * b) < kCapacity && high_half(a, b) + 1 + kCoordinate < kReducible;
}
static_assert(can_multiply_in_fp2(kCoordinate, 2) && can_multiply_in_fp2(kTight, kFactorOfF));

static_assert(can_multiply(2 * kTight, kTight + 2), "the parts of a square");
static_assert(2 * kTight < kCubeOffset);
static_assert(high_half(2 * kTight, kTight + 2) + kTight + kCubeOffset < kReducible, "X'");

} // namespace g2_bounds

// The formulas' products come in independent pairs. So the even lane takes the axis of X, -ZZ and
// E, and the odd lane that of Y, ZZZ and F, with half the shared memory that one lane would need.
// They share a square by its parts: c0 for the even lane, and c1 for the odd one.
template <class Field, uint32_t Threads> class G2Sum {
public:
  using Term = Affine<Fp2>;
  using Total = Xyzz<Fp2>;
  static constexpr uint32_t kLanes = 2, kThreads = Threads, kBlocks = 384 / kThreads;

private:
  // An element of Fp2 is two slots in a row.
  using Slots = Slot<kThreads>;
  enum : uint32_t { kNumerator = 0, kDenominator = 2, kDifference = 4, kSlots = 6 };

  Slots own;
  Field field;
  bool is_identity = true, negated = false;

public:
  static constexpr uint32_t kSharedBytes = kSlots * Slots::kBlockBytes + Field::kSharedBytes;

  __device__ __forceinline__ G2Sum()
      : own(Slots::first(shared_address(dynamic_shared()))),
        field(shared_address(dynamic_shared()) + kSlots * Slots::kBlockBytes) {}

  __device__ __forceinline__ void start(const Total *point, bool wanted) {
    if (wanted && !point->is_identity())
      set(numerator(point), denominator(point), false);
  }

  __device__ __forceinline__ void add(const Term *term, bool negate, bool wanted) {
    Fp2 coordinate = numerator(term);
    wanted &= !from_lane(1, coordinate.is_blank());
    if (wanted && is_identity) {
      set(coordinate, Fp2::one(), negate);
      wanted = false;
    }
    if (!__any_sync(~0u, wanted))
      return;
    find_difference(coordinate, negate);
    combine(wanted);
  }

  __device__ __forceinline__ void add(const Total *term, bool wanted) {
    wanted &= !term->is_identity();
    if (wanted && is_identity) {
      set(numerator(term), denominator(term), false);
      wanted = false;
    }
    if (!__any_sync(~0u, wanted))
      return;
    scale(own[kNumerator], denominator(term), wanted);
    find_difference(numerator(term), false);
    scale(own[kDenominator], denominator(term), wanted);
    combine(wanted);
  }

  // Each lane takes one part of X.
  __device__ __forceinline__ void turn() const {
    Slots part = of_lane(0)[kNumerator + axis()];
    __syncwarp();
    part.store(field.reduce(wide_product(part.load(), turning_factor<Fp2>())));
    __syncwarp();
  }

  __device__ __forceinline__ void store(Total *total) const {
    Fp2 n = {}, d = {};
    if (!is_identity) {
      n = load(own[kNumerator]) + Fp2::zero();
      d = load(own[kDenominator]) + Fp2::zero();
    }
    (&total->x)[axis()] = n;
    (&total->zz)[axis()] = axis() == 0 || negated ? -d : d;
  }

private:
  static __device__ __forceinline__ uint32_t axis() { return threadIdx.x % 2; }

  template <class Point> static __device__ __forceinline__ const Fp2 &numerator(const Point *a) {
    return (&a->x)[axis()];
  }
  static __device__ __forceinline__ const Fp2 &denominator(const Total *a) {
    return (&a->zz)[axis()];
  }

  // The slots of this sum's lane 0 or 1.
  __device__ __forceinline__ Slots of_lane(uint32_t lane) const {
    return {own.address + (lane - axis()) * kPieceBytes};
  }

  static __device__ __forceinline__ uint32_t from_lane(uint32_t lane, uint32_t value) {
    return __shfl_sync(~0u, value, lane, 2);
  }

  static __device__ __forceinline__ Fp2 join(const Fp &part) {
    Fp2 whole;
#pragma unroll
    for (int i = 0; i < Fp::N; i++) {
      whole.c0.w[i] = from_lane(0, part.w[i]);
      whole.c1.w[i] = from_lane(1, part.w[i]);
    }
    return whole;
  }

  static __device__ __forceinline__ Fp2 load(Slots a) { return {a.load(), a[1].load()}; }

  static __device__ __forceinline__ void put(Slots to, const Fp2 &a) {
    to.store(a.c0);
    to[1].store(a.c1);
  }

  static __device__ __forceinline__ Fp2 negated_if(Fp2 a, bool wanted) {
    negate_if<2>(a.c0, wanted);
    negate_if<2>(a.c1, wanted);
    return a;
  }

  __device__ __forceinline__ void set(const Fp2 &n, const Fp2 &d, bool negate) {
    put(own[kNumerator], n);
    put(own[kDenominator], negated_if(d, axis() == 0));
    is_identity = false;
    negated = negate;
  }

  // Karatsuba's three products. It sets a to a * b if `wanted`. Or, with `difference`, a is a
  // denominator, and that lane's difference becomes a * b + numerator.
  static __device__ __noinline__ void multiply(Field field, Slots a, Fp2 b, bool difference,
                                               bool wanted) {
    Slots addend = a[kNumerator - kDenominator], to = a[difference * (kDifference - kDenominator)];
    Wide t = wide_product(a.load(), b.c0);
    finish_product();
    Wide u = wide_product(a[1].load(), b.c1), both = t;
    finish_product();
    both += u;
    t -= u;
    t.add_high(Fp::modulus());
    if (difference)
      t.add_high(addend.load());
    Fp c0 = field.reduce(t), sum = plus(a.load(), a[1].load());
    if (wanted)
      to.store(c0);
    finish_product();
    t = wide_product(sum, plus(b.c0, b.c1));
    t -= both;
    if (difference)
      t.add_high(addend[1].load());
    Fp c1 = field.reduce(t);
    if (wanted)
      to[1].store(c1);
  }

  __device__ __forceinline__ void scale(Slots a, const Fp2 &factor, bool wanted) const {
    multiply(field, a, factor, false, wanted);
    __syncwarp();
  }

  __device__ __forceinline__ void find_difference(const Fp2 &coordinate, bool negate) const {
    multiply(field, own[kDenominator], negated_if(coordinate, axis() && negate == negated), true,
             true);
    __syncwarp();
  }

  // This lane's part of a^2: (a0 + a1) * (a0 + 2p - a1), or 2 * a0 * a1.
  static __device__ __forceinline__ Wide square_part(Slots a) {
    Fp other = a[1 - axis()].load(), sum = plus(a.load(), other), factor = a[axis()].load();
    if (axis() == 0)
      factor = plus(factor, from_2p(other));
    return wide_product(sum, factor);
  }

  // The common end of both additions. E's slot comes to hold E^3, and X's Q.
  __device__ __forceinline__ void combine(bool wanted) {
    Slots x = of_lane(0)[kNumerator], e = of_lane(0)[kDifference];
    Slots y = of_lane(1)[kNumerator], f = of_lane(1)[kDifference];
    if (__any_sync(~0u, wanted && may_be_zero(e.load())))
      wanted = add_if_same_x(wanted);

    Fp2 factor = join(field.reduce(square_part(e)));
    __syncwarp();
    scale(axis() ? x : e, factor, wanted);
    if (axis())
      factor = load(e);
    scale(own[kDenominator], factor, wanted);

    Wide t = square_part(f);
    Fp negated_q = from_2p(x[axis()].load());
    t.add_high(cube_less_2q(e[axis()].load(), negated_q));
    Fp new_x = field.reduce(t);
    if (wanted)
      x[axis()].store(new_x);

    Fp x_less_q = plus(new_x, negated_q);
    factor = join(kRoomy ? x_less_q : below_2p(x_less_q));
    if (axis())
      factor = load(e);
    __syncwarp();
    scale(axis() ? y : f, factor, wanted);
    Fp new_y = plus(y[axis()].load(), f[axis()].load());
    if (wanted)
      y[axis()].store(new_y);
    negated ^= wanted;
    __syncwarp();
  }

  // Ends the additions whose term is the sum or its negative. Returns whether this one is left.
  __device__ __forceinline__ bool add_if_same_x(bool wanted) {
    bool is_zero = load(own[kDifference]).is_zero();
    bool same_x = from_lane(0, is_zero) && wanted, same_y = from_lane(1, is_zero);
    if (same_x && same_y && axis() == 0)
      double_slots(own, of_lane(1));
    __syncwarp();
    is_identity |= same_x && !same_y;
    return wanted && !same_x;
  }

  static __device__ __noinline__ void double_slots(Slots even, Slots odd) {
    auto coordinate = [](Slots a) { return load(a) + Fp2::zero(); };
    Total twice = Total::doubled({coordinate(even[kNumerator]), coordinate(odd[kNumerator]),
                                  -coordinate(even[kDenominator]), coordinate(odd[kDenominator])});
    put(even[kNumerator], twice.x);
    put(odd[kNumerator], twice.y);
    put(even[kDenominator], -twice.zz);
    put(odd[kDenominator], twice.zzz);
  }
};

} // namespace kiln::KILN_CURVE
