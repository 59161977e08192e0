// A running sum in G1, on one lane. running_sum.cuh has the interface and the formulas.
#pragma once

#include "curve/sum_terms.cuh"
#include "curve/xyzz.cuh"
#include "field/slot.cuh"

namespace kiln::KILN_CURVE {

// Bounds, in multiples of p, under WordField, whose bounds are the looser. Between additions X is
// below kTight, Y is below kY, and -ZZ and ZZZ are at most 2. A term's coordinates are at most 2.
namespace g1_bounds {

constexpr double kY = kRoomy ? 2.7 : 2;
// An affine term's y is negated by taking it from this multiple of p.
constexpr int kNegation = kRoomy ? 2 : 1;

constexpr double product(double a, double b) { return loosely_reduced(high_half(a, b)); }

// The high halves of E and F are largest after a rescaling, or else with an affine term.
constexpr double kHighE = high_half(2, 2) + product(kTight, 2);
constexpr double kHighF = high_half(2, 2) + std::max(kY, product(kY, 2));
// The sum of two affine points has no reduction in E and F.
constexpr double kE = std::max(loosely_reduced(kHighE), kTight + 1);
constexpr double kF = std::max(loosely_reduced(kHighF), 1.0 + kNegation);
static_assert(can_multiply(kY, 2) && kHighE < kReducible && kHighF < kReducible);
static_assert(kE < 3, "may_be_zero knows 0, p and 2p");
static_assert(kF < 6 && kY < 4, "each below_2p takes off 2p at most");

constexpr double kSquare = product(kE, kE), kCube = product(kE, kSquare);
constexpr double kQ = product(kTight, kSquare);
static_assert(can_square(kE) && can_multiply(kE, 2) && kSquare < 2 && kCube < 2);
static_assert(product(2, 2) < 2, "the denominators keep their bound");

static_assert(kQ < 2 && 2 * kQ < kCubeOffset);
static_assert(can_square(kF) && high_half(kF, kF) + kCube + kCubeOffset < kReducible, "X'");

constexpr double kHighY = high_half(kF, kTight + 2) + high_half(kCube, kY);
static_assert(can_multiply(kF, kTight + 2) && kHighY < kReducible);
static_assert(loosely_reduced(kHighY) < kY && product(kY, 2) < kY, "Y keeps its bound");

} // namespace g1_bounds

// Operands are in slots, so that products share code in loops: on Hopper, a loop of over 40 KB
// runs slower.
template <class Field, uint32_t Threads> class G1Sum {
public:
  using Term = Affine<Fp>;
  using Total = Xyzz<Fp>;
  // On BLS12-381, WordField needs 128 registers, and TensorField 168.
  static constexpr uint32_t kLanes = 1, kThreads = Threads;
  static constexpr uint32_t kBlocks = (Field::kSharedBytes ? 384 : 512) / kThreads;

private:
  using Slots = Slot<kThreads>;
  // Y stays in registers. The first slot holds E, and then E^3.
  enum : uint32_t { kE, kX, kZZ, kZZZ, kSlots };

  Slots slots;
  Field field;
  Fp y = {};
  enum : uint32_t { kIdentity, kAffine, kAny } form = kIdentity;
  bool negated = false;

public:
  static constexpr uint32_t kSharedBytes = kSlots * Slots::kBlockBytes + Field::kSharedBytes;

  __device__ __forceinline__ G1Sum()
      : slots(Slots::first(shared_address(dynamic_shared()))),
        field(shared_address(dynamic_shared()) + kSlots * Slots::kBlockBytes) {}

  __device__ __forceinline__ void start(const Total *point, bool wanted) {
    if (wanted && !point->is_identity())
      set(*point);
  }

  __device__ __forceinline__ void add(const Term *point, bool negate, bool wanted) {
    Term term = *point;
    wanted &= !term.is_identity();
    if (wanted && form == kIdentity) {
      set(term, negate);
      wanted = false;
    }
    if (!__any_sync(~0u, wanted))
      return;
    negate_if<g1_bounds::kNegation>(term.y, negate == negated);
    // While ZZ = ZZZ = 1 in the whole warp, four products fall away.
    bool affine = __all_sync(~0u, !wanted || form == kAffine);
    combine(affine ? affine_differences(term) : differences(term), affine, wanted);
  }

  __device__ __forceinline__ void add(const Total *term, bool wanted) {
    wanted &= !term->is_identity();
    if (wanted && form == kIdentity) {
      set(*term);
      wanted = false;
    }
    if (__any_sync(~0u, wanted))
      combine(rescale(term, wanted), false, wanted);
  }

  __device__ __forceinline__ void turn() const {
    slots[kX].store(field.reduce(wide_product(slots[kX].load(), turning_factor<Fp>())));
  }

  __device__ __forceinline__ void store(Total *total) const {
    if (form == kIdentity) {
      *total = Total::identity();
      return;
    }
    Fp zzz = slots[kZZZ].load();
    negate_if<2>(zzz, negated);
    *total = {slots[kX].load(), below_2p(y), from_2p(slots[kZZ].load()), zzz};
  }

private:
  __device__ __forceinline__ void set(const Total &point) {
    slots[kX].store(point.x.reduced());
    y = point.y;
    slots[kZZ].store(from_2p(point.zz));
    slots[kZZZ].store(point.zzz);
    form = kAny;
    negated = false;
  }

  __device__ __forceinline__ void set(const Term &point, bool negate) {
    slots[kX].store(point.x);
    y = point.y;
    slots[kZZ].store(from_2p(Fp::one()));
    slots[kZZZ].store(Fp::one());
    form = kAffine;
    negated = negate;
  }

  // These three put E in its slot and return F. An affine term's y has been negated.
  __device__ __forceinline__ Fp affine_differences(const Term &term) const {
    slots[kE].store(plus(slots[kX].load(), term.x.complement()));
    return plus(y, term.y);
  }

  __device__ __forceinline__ Fp differences(const Term &term) const {
    Fp factor = term.x, difference = term.y;
#pragma unroll 1
    for (uint32_t of_y = 0; of_y < 2; of_y++) {
      Wide t = wide_product(slots[kZZ + of_y].load(), factor);
      if (of_y)
        t.add_high(y);
      else
        t.add_high(slots[kX].load());
      factor = difference;
      difference = field.reduce_loosely(t);
      if (!of_y)
        slots[kE].store(difference);
    }
    return difference;
  }

  // It also brings the sum to the common denominator. Y goes first, through E's slot.
  __device__ __forceinline__ Fp rescale(const Total *term, bool wanted) {
    enum : uint32_t { kNumerator, kDifference, kDenominator, kSteps };
    slots[kE].store(y);
    Fp f = {};
#pragma unroll 1
    for (uint32_t k = 0; k < 2 * kSteps; k++) {
      uint32_t of_y = k < kSteps, step = k % kSteps;
      Slots numerator = slots[of_y ? kE : kX];
      Slots scaled = step == kNumerator ? numerator : slots[kZZ + of_y];
      Fp factor = (step == kDifference ? &term->x : &term->zz)[of_y];
      negate_if<2>(factor, k == kDifference && !negated);
      Wide t = wide_product(scaled.load(), factor);
      if (step == kDifference)
        t.add_high(numerator.load());
      Fp result = field.reduce_loosely(t);
      if (k == kDifference) {
        f = result;
        y = numerator.load();
      } else if (wanted) {
        (step == kDifference ? slots[kE] : scaled).store(result);
      }
    }
    return f;
  }

  // The common end of both additions.
  __device__ __forceinline__ void combine(const Fp &f, bool affine, bool wanted) {
    Fp factor = slots[kE].load();
    if (wanted && may_be_zero(factor) && below_2p(factor).is_zero()) {
      add_with_same_x(f);
      wanted = false;
    }
    __syncwarp();
    factor = field.reduce_loosely(wide_square(factor));
    if (affine && wanted)
      slots[kZZ].store(from_2p(factor));
#pragma unroll 1
    for (uint32_t k = kE; k <= (affine ? kX : kZZZ); k++) {
      if (k == kZZZ)
        factor = slots[kE].load();
      Fp product = field.reduce_loosely(wide_product(slots[k].load(), factor));
      if (wanted)
        slots[k].store(product);
    }
    Wide t = wide_square(f);
    Fp cube = slots[kE].load(), negated_q = from_2p(slots[kX].load());
    if (affine && wanted)
      slots[kZZZ].store(cube);
    t.add_high(cube_less_2q(cube, negated_q));
    Fp x = field.reduce(t);
    if (wanted)
      slots[kX].store(x);
    finish_product();
    t = wide_product(f, plus(x, negated_q));
    finish_product();
    t += wide_product(slots[kE].load(), y);
    Fp new_y = field.reduce_loosely(t);
    y = wanted ? new_y : y;
    form = wanted ? kAny : form;
    negated ^= wanted;
  }

  // The term is the sum or its negative.
  __device__ __forceinline__ void add_with_same_x(const Fp &f) {
    form = below_2p(below_2p(f)).is_zero() ? kAny : kIdentity;
    if (form == kAny)
      y = double_slots(slots, y);
  }

  // Returns the new Y.
  static __device__ __noinline__ Fp double_slots(Slots slots, Fp y) {
    Total twice = Total::doubled(
        {slots[kX].load(), below_2p(y), from_2p(slots[kZZ].load()), slots[kZZZ].load()});
    slots[kX].store(twice.x.reduced());
    slots[kZZ].store(from_2p(twice.zz));
    slots[kZZZ].store(twice.zzz);
    return twice.y;
  }
};

} // namespace kiln::KILN_CURVE
