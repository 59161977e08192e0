// Additions in affine coordinates: 5M + 1S each, where XYZZ takes 8M + 2S.
//
// The slopes' denominators are inverted together, by Montgomery's trick. An addition is prepared
// in one round, and finished in the next, in the reverse order. In between it is a record of the
// sum's x and of t = numerator * (the product of the round's earlier denominators). It needs no y.
//
// To add s * (u, v), for a sign s, to (x, y):
//
//   m = (s y - v) / (u - x)     x' = m^2 - x - u     w = m (u - x') + v     y' = -s w
//
// Bounds, on each part: u and v are below p, and a product below 1.0001p. A sum's x is stored
// "lowered", as x - 3p modulo R, so that u minus it is in (1.99p, 4p) with no correction.
#pragma once

#include "curve/xyzz.cuh"
#include "field/parts.cuh"
#include "field/tensor_field.cuh"

namespace kiln::KILN_CURVE {

static_assert(kRoomy, "a lowered x must have its top bit set, and Karatsuba's operands fit");

// The compiler knows that a branch on this keeps the warp together.
__device__ __forceinline__ bool any_lane(bool vote) { return __any_sync(~0u, vote); }

// A lane's parts of the point (x + 3p, y), which is negated if the top bit of `sign` is set. The
// identity's y is zero in every word.
struct AffineSum {
  Fp x, y;
  uint32_t sign;
};

// One lane in G1 and two in G2 make each addition, in blocks of kCurveThreads. All 32 lanes must
// make each call together. A term is the shared address of this lane's part of an Affine<F>'s x.
template <class F> class AffineAdder {
public:
  using Slots = Slot<kCurveThreads>;
  using Lanes = Parts<F, Slots>;
  // Piece i of a lane's record is at record[32 * i]. The first three are x, and the others t.
  static constexpr uint32_t kRecordPieces = 2 * Slots::kPieces;

private:
  using Field = TensorField<kCurveThreads>;
  enum : uint32_t {
    kX, // with kT, a copy of the record
    kT,
    kInverted, // 1 / the product of the last round's denominators that remain
    kNumerator,
    kDenominator,
    kProduct, // of this round's denominators so far
    kSlots
  };
  static constexpr uint32_t kWarps = kCurveThreads / 32, kWarpPitch = 32 * kPieceBytes;
  static constexpr uint32_t kInversesAt = kSlots * Slots::kBlockBytes;
  static constexpr uint32_t kFieldAt = kInversesAt + Slot<32>::kBlockBytes;

  // A lowered x has its top bit set. A record without it is of an addition that has no chord: one
  // of equal or opposite points, or of the identity. If its top word is zero, the slope is a
  // tangent's. Otherwise the result is known: x is its x, and the slope is its w.
  static constexpr uint32_t kChord = 1u << 31;

  Slots slots;
  Field field;

public:
  static constexpr uint32_t kSharedBytes = kFieldAt + Field::kSharedBytes;

  __device__ __forceinline__ explicit AffineAdder(SharedAddress memory)
      : slots(Slots::first(memory)), field(memory + kFieldAt) {
    slots[kProduct].store(Lanes::one());
  }

  // Where finish() expects piece i of the record. From prepare() on, it is free for the next.
  __device__ __forceinline__ SharedAddress record_copy(uint32_t i) const {
    return slots.address + i * Slots::kStride;
  }

  // The sum of one term, or with `absent` of none.
  static __device__ __forceinline__ AffineSum start(SharedAddress term, uint32_t sign,
                                                    bool absent) {
    return {lowered(x_of(term)), absent ? Fp::zero() : y_of(term), sign};
  }

  // Applies the endomorphism, which multiplies a sum by the cube root of unity w.
  __device__ __forceinline__ void turn(AffineSum &sum) const {
    finish_product();
    sum.x = lowered(field.product(plus(sum.x, times_p<3>()), turning_factor<F>()));
  }

  // Begins to add a term. commit() must follow.
  __device__ __forceinline__ void prepare(uint4 *record, const AffineSum &sum, SharedAddress term,
                                          uint32_t sign, bool absent) const {
    store_in_record(record, sum.x);
    Fp denominator = minus(x_of(term), sum.x), y = sum.y, v = y_of(term);
    negate_if<2>(y, (sum.sign ^ sign) >> 31);
    slots[kNumerator].store(plus(y, v.complement()));
    slots[kDenominator].store(denominator);

    // Equal x coordinates leave 2p or 3p. The lowest words alone rule out nearly all else.
    bool rare = (denominator.w[0] == times_p<2>().w[0]) | (denominator.w[0] == times_p<3>().w[0]) |
                (v.w[0] == 0) | (sum.y.w[0] == 0) | absent;
    if (__builtin_expect(any_lane(rare), 0)) {
      slots[kX].store(raised(sum.x));
      slots[kT].store(below_2p(y).reduced());
      __syncwarp();
      if (rare)
        prepare_without_chord(record, slots, term, absent);
    }
  }

  // Stores t, and takes the denominator into the round's product. Here and in finish(), the two
  // products are independent. G2's lanes take one each, and in G1 a loop over them keeps the code
  // within the instruction cache.
  __device__ __forceinline__ void commit(uint4 *record) const {
    if constexpr (Lanes::kLanes == 2) {
      Lanes::multiply_apart(field, slots[part() ? kProduct : kNumerator],
                            slots[part() ? kDenominator : kNumerator], slots[kProduct]);
      store_in_record(record + 32 * Slots::kPieces, slots[kNumerator].load());
    } else {
#pragma unroll 1
      for (uint32_t k = kNumerator; k <= kDenominator; k++) {
        Fp result = field.reduce(Lanes::product(slots[k], slots[kProduct]));
        if (k == kNumerator)
          store_in_record(record + 32 * Slots::kPieces, result);
        else
          slots[kProduct].store(result);
      }
    }
  }

  // Goes between rounds, in all threads of the block. Its warps share one inversion for each
  // lane, which `leader` makes.
  __device__ __forceinline__ void invert(uint32_t warp, uint32_t leader) const {
    auto invert = [&](const Fp &a) { return shared_inverse(a, warp, leader); };
    slots[kInverted].store(Lanes::inverse(slots[kProduct], invert));
    slots[kProduct].store(Lanes::one());
  }

  // Ends the addition whose record has been copied. The term is the one that prepare() had.
  __device__ __forceinline__ AffineSum finish(SharedAddress term, uint32_t sign) const {
    Fp x = slots[kX].load();
    slots[kDenominator].store(minus(x_of(term), x));
    bool rare = any_lane(!has_chord(x));
    if (__builtin_expect(rare, 0)) {
      if (!has_chord(x))
        restore_without_chord(slots, term);
      __syncwarp();
    }
    // t becomes the slope, and the denominator leaves the inverted product.
    if constexpr (Lanes::kLanes == 2) {
      Lanes::multiply_apart(field, slots[part() ? kInverted : kT],
                            slots[part() ? kDenominator : kT], slots[kInverted]);
    } else {
#pragma unroll 1
      for (uint32_t k = kT; k <= kInverted; k++) {
        Slots factor = slots[k == kT ? kT : kDenominator];
        slots[k].store(field.reduce(Lanes::product(factor, slots[kInverted])));
      }
    }

    Wide wide = Lanes::square(slots[kT]);
    wide.subtract_high(slots[kX].load());
    wide.subtract_high(x_of(term));
    AffineSum sum{lowered(field.reduce(wide)), {}, ~sign};
    slots[kNumerator].store(minus(x_of(term), sum.x));
    finish_product();
    wide = Lanes::product(slots[kNumerator], slots[kT]);
    wide.add_high(y_of(term));
    sum.y = field.reduce(wide);

    if (__builtin_expect(rare, 0)) {
      if (x = slots[kX].load(); !has_chord(x)) {
        x.w[Fp::N - 1] |= kChord;
        sum.x = x, sum.y = slots[kT].load().reduced();
      }
      __syncwarp();
    }
    return sum;
  }

  static __device__ __forceinline__ void store(Affine<F> *point, const AffineSum &sum) {
    Fp y = sum.y.reduced();
    negate_if<1>(y, sum.sign >> 31 && !y.is_blank());
    Lanes::own(point->x) = raised(sum.x);
    Lanes::own(point->y) = y;
  }

private:
  static __device__ __forceinline__ uint32_t part() { return threadIdx.x % Lanes::kLanes; }
  static __device__ __forceinline__ Fp x_of(SharedAddress term) { return Slot<1>{term}.load(); }
  static __device__ __forceinline__ Fp y_of(SharedAddress term) { return x_of(term + sizeof(F)); }

  static __device__ __forceinline__ Fp lowered(const Fp &x) { return minus(x, times_p<3>()); }
  static __device__ __forceinline__ Fp raised(const Fp &x) {
    return plus(x, times_p<3>()).reduced();
  }
  static __device__ __forceinline__ bool has_chord(const Fp &x) { return x.w[Fp::N - 1] & kChord; }

  // A record is next read a round later, so it bypasses L1.
  static __device__ __forceinline__ void store_in_record(uint4 *to, const Fp &a) {
#pragma unroll
    for (uint32_t i = 0; i < Slots::kPieces; i++)
      __stcg(to + 32 * i, uint4{a.w[4 * i], a.w[4 * i + 1], a.w[4 * i + 2], a.w[4 * i + 3]});
  }

  __device__ __forceinline__ Fp shared_inverse(const Fp &a, uint32_t warp, uint32_t leader) const {
    SharedAddress in_first_warp = slots.address - warp * kWarpPitch;
    auto value_of = [=](uint32_t w) {
      return Slots{in_first_warp + w * kWarpPitch}[kNumerator].load();
    };
    Slot<32> inverse_of_all{in_first_warp + kInversesAt};
    slots[kNumerator].store(a);
    __syncthreads();
    Fp others = value_of(warp ^ 1);
    for (uint32_t flip = 2; flip < kWarps; flip++)
      others = called_product(others, value_of(warp ^ flip));
    slots[kDenominator].store(others);
    if (warp == leader)
      inverse_of_all.store(inverse(called_product(others, value_of(warp))));
    __syncthreads();
    return called_product(slots[kDenominator].load(), inverse_of_all.load());
  }

  // Replaces the record's x, the numerator and the denominator, if the addition has no chord.
  // The reduced x and s y are in kX and kT. Each lane works on whole elements, and keeps its part.
  static __device__ __noinline__ void prepare_without_chord(uint4 *record, Slots slots,
                                                            SharedAddress term, bool absent) {
    F x = Lanes::load_whole(slots[kX]), y = Lanes::load_whole(slots[kT]);
    const auto &[u, v] = *shared_pointer<const Affine<F>>(term - part() * sizeof(Fp));
    F numerator = F::zero(), denominator = F::one();
    bool tangent = false;
    if (absent || v.is_blank()) {
      numerator = -y;
    } else if (y.is_blank()) {
      x = u, numerator = -v;
    } else if (!(u - x).is_zero()) {
      return;
    } else if ((y - v).is_zero()) {
      F square = Xyzz<F>::product(u, u);
      tangent = true, numerator = -(square + square + square), denominator = v + v;
    }
    Fp marked = lowered(Lanes::own(x));
    marked.w[Fp::N - 1] &= tangent ? 0 : ~kChord;
    store_in_record(record, marked);
    slots[kNumerator].store(Lanes::own(numerator));
    slots[kDenominator].store(Lanes::own(denominator));
  }

  // Puts that denominator in its slot again, and a tangent's x in the record's copy.
  static __device__ __noinline__ void restore_without_chord(Slots slots, SharedAddress term) {
    bool tangent = slots[kX].load().w[Fp::N - 1] == 0;
    slots[kDenominator].store(tangent ? y_of(term) + y_of(term) : Lanes::one());
    if (tangent)
      slots[kX].store(lowered(x_of(term)));
  }
};

} // namespace kiln::KILN_CURVE
