// A thread's running sum of affine points: the loop where most of a proof's time goes.
// There is one kind for each arithmetic, and a kernel is compiled for both.
//
// Such a kernel is launched on a sum_grid(), and all its threads first call Sum::prepare().
// A sum learns of each point ahead of time: from expect(), or from the addition before.
// The caller awaits its copies before each addition.
#pragma once

#include "async_copy.cuh"
#include "curve/xyzz.cuh"
#include "field/limb_element.cuh"

// launcher<Sum>(...), for the kind of sum that suits the stream's card and the group.
#define KILN_FOR_SUM(stream, group, launcher)                                                      \
  ((group) == KILN_G1 ? ((stream).limbs ? launcher<LimbSum<Fp>> : launcher<WordSum<Fp>>)           \
                      : ((stream).limbs ? launcher<LimbSum<Fp2>> : launcher<WordSum<Fp2>>))

#define KILN_SUM_KERNEL(Sum) __global__ __launch_bounds__(Sum::kThreads, Sum::kBlocks) void

namespace kiln {

template <class Sum> Grid sum_grid(uint64_t threads) {
  return {uint32_t(ceil_div(threads, Sum::kThreads)), Sum::kThreads, Sum::kSharedBytes};
}

// In 32-bit words, in registers.
template <class F> class WordSum {
  Xyzz<F> sum;

public:
  using Field = F;
  static constexpr uint32_t kThreads = kCurveThreads, kBlocks = kCurveBlocks<F>;
  static constexpr uint32_t kSharedBytes = kThreads * sizeof(uint32_t);

  static __device__ __forceinline__ void prepare() {}

  // A word of shared memory for each thread, which the caller may use as a target of
  // start_copy.
  static __device__ __forceinline__ uint32_t &spare() {
    return (&dynamic_shared()->x)[threadIdx.x];
  }

  __device__ __forceinline__ explicit WordSum(const Xyzz<F> &start) : sum(start) {}

  __device__ __forceinline__ void expect(const Affine<F> *point) { prefetch(point); }

  // `next` is null after the last point.
  __device__ __forceinline__ void add(const Affine<F> *point, bool negate, const Affine<F> *next) {
    if (next)
      prefetch(next);
    Affine<F> term = *point;
    if (negate)
      term.y = -term.y;
    sum.add(term);
  }

  __device__ __forceinline__ Xyzz<F> total() { return sum; }
};

// The target in shared memory of the cp.async of the point that a LimbSum adds next. cp.async
// reads 134 bytes a point, prefetch.global 210, and neither blocks. G2 prefetches, because its
// sums already fill shared memory.
template <class F> struct NextPoint {};
template <> struct NextPoint<Fp> {
  Affine<Fp> point;
};

// In 39-bit limbs, in shared memory. A kernel may have only one.
//
// Bounds, as multiples of p, for Fp2, whose products are twice Fp's. Between additions the
// coordinates are within 8, and a point's are within 128. So p and r are within 11.8, their
// squares within 0.97, and every later product within 0.7. A square is therefore zero
// whenever its residue is.
template <class F> class LimbSum {
  using L = LimbElement<F>;
  static constexpr bool kCopiesNext = L::kParts == 1;

  // `spare` also sets neighbours in different banks.
  struct Slots : NextPoint<F> {
    L x, y, zz, zzz, p, t;
    uint4 spare;
  };
  Slots &s;
  bool is_identity;

public:
  using Field = F;
  // So many blocks fill a multiprocessor's shared memory.
  static constexpr uint32_t kThreads = kCopiesNext ? 128 : 32, kBlocks = kCopiesNext ? 3 : 7;
  static constexpr uint32_t kSharedBytes = sizeof(L) + kThreads * sizeof(Slots);

  static __device__ __forceinline__ void prepare() {
    if (threadIdx.x == 0)
      zero() = L::real(limbs::Number::zero());
    __syncthreads();
  }

  static __device__ __forceinline__ uint32_t &spare() { return slots().spare.x; }

  __device__ __forceinline__ explicit LimbSum(const Xyzz<F> &start) : s(slots()) { set(start); }

  __device__ __forceinline__ void expect(const Affine<F> *point) {
    if constexpr (kCopiesNext) {
#pragma unroll
      for (uint32_t i = 0; i < sizeof *point / sizeof(uint4); i++)
        start_copy(reinterpret_cast<uint4 *>(&s.point) + i,
                   reinterpret_cast<const uint4 *>(point) + i);
    } else {
      prefetch(point);
    }
  }

  // The formulas of Xyzz::add.
  __device__ __forceinline__ void add(const Affine<F> *point, bool negate, const Affine<F> *next) {
    const Affine<F> &near = arrived(point);
    auto y_of = [=](const Affine<F> &a) { return negate ? reread(a.y).complement() : reread(a.y); };
    bool adds = !near.is_identity() && !is_identity, same_x = false;
    if (adds) {
      s.p = L::template from<6>(near.x);
      multiply(s.p, s.zz, s.x);
      same_x = scale_by_pp();
      s.t = L::template from<6>(y_of(near));
    } else if (!near.is_identity()) {
      set({near.x, y_of(near), F::one(), F::one()});
    }
    if (next)
      expect(next);
    if (!adds)
      return;
    multiply(s.t, s.zzz, s.y);
    if (!same_x)
      return finish();
    is_identity = true;
    if (square(s.t).is_zero())
      set(Xyzz<F>::doubled({reread(point->x), y_of(*point), F::one(), F::one()}));
  }

  // Ends the sum.
  __device__ __forceinline__ Xyzz<F> total() {
    if (is_identity)
      return Xyzz<F>::identity();
    s.t = L::real(limbs::Number::one_of_fp());
    multiply(s.x, s.t, zero());
    multiply(s.y, s.t, zero());
    multiply(s.zz, s.t, zero());
    multiply(s.zzz, s.t, zero());
    return {s.x.words(), s.y.words(), s.zz.words(), s.zzz.words()};
  }

private:
  // In global memory a load of it would wait behind the fetches.
  static __device__ __forceinline__ L &zero() { return *reinterpret_cast<L *>(dynamic_shared()); }

  static __device__ __forceinline__ Slots &slots() {
    return reinterpret_cast<Slots *>(&zero() + 1)[threadIdx.x];
  }

  __device__ __forceinline__ const Affine<F> &arrived(const Affine<F> *point) const {
    if constexpr (kCopiesNext)
      return s.point;
    else
      return *point;
  }

  // With p = P, the difference of the x coordinates, and PP = P^2: sets x to Q = x * PP, zz to
  // zz * PP and p to PPP = P * PP. If P = 0 it returns true and leaves all three as they are.
  __device__ __forceinline__ bool scale_by_pp() {
    s.t = square(s.p);
    if (s.t.is_zero())
      return true;
    multiply(s.x, s.t, zero());
    multiply(s.zz, s.t, zero());
    multiply(s.p, s.t, zero());
    return false;
  }

  // The rest of an addition, given the difference of the y coordinates in t.
  __device__ __forceinline__ void finish() {
    multiply(s.zzz, s.p, zero());
    L x3 = difference(square(s.t), s.p, s.x, 2), gap = s.x - x3;
    s.x = x3;
    multiply(s.p, s.y, zero());
    s.y = gap;
    multiply(s.y, s.t, s.p);
  }

  // A load that the compiler cannot replace by registers held since an earlier one.
  static __device__ __forceinline__ F reread(const F &a) {
    asm volatile("" ::: "memory");
    return a;
  }

  // A point may be scaled by u^2 and u^3. With u = 1/4, the shifts by 6 that would keep each
  // coordinate become shifts by 2 and 0, which leave it within 8p.
  __device__ __forceinline__ void set(const Xyzz<F> &point) {
    is_identity = point.is_identity();
    if (is_identity)
      return;
    s.x = L::template from<2>(point.x);
    s.y = L::template from<0>(point.y);
    s.zz = L::template from<2>(point.zz);
    s.zzz = L::template from<0>(point.zzz);
  }
};

} // namespace kiln
