// A thread's running sum of affine points: the loop where most of a proof's time goes.
// There is one kind for each arithmetic, and a kernel is compiled for both.
#pragma once

#include "curve/xyzz.cuh"
#include "field/limb_element.cuh"
#include "launch.cuh"

// launcher<Sum>(...), for the kind of sum that suits the stream's card and the group.
#define KILN_FOR_SUM(stream, group, launcher)                                                      \
  ((group) == KILN_G1 ? (has_fast_fp64(stream) ? launcher<LimbSum<Fp>> : launcher<WordSum<Fp>>)    \
                      : (has_fast_fp64(stream) ? launcher<LimbSum<Fp2>> : launcher<WordSum<Fp2>>))

#define KILN_SUM_KERNEL(Sum) __global__ __launch_bounds__(Sum::kThreads, Sum::kBlocks) void

namespace kiln {

// Whether a multiprocessor does 64 DFMAs a cycle. Ampere's best does 32, which is too few.
inline bool has_fast_fp64(kiln_stream stream) {
  int major = 0, ratio = 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, stream.device);
  cudaDeviceGetAttribute(&ratio, cudaDevAttrSingleToDoublePrecisionPerfRatio, stream.device);
  return major >= 9 && ratio <= 2;
}

// In 32-bit words, in registers.
template <class F> class WordSum {
  Xyzz<F> sum;

public:
  using Field = F;
  static constexpr uint32_t kThreads = kCurveThreads, kBlocks = kCurveBlocks<F>;

  __device__ __forceinline__ explicit WordSum(const Xyzz<F> &start) : sum(start) {}

  __device__ __forceinline__ void add(Affine<F> point, bool negate) {
    if (negate)
      point.y = -point.y;
    sum.add(point);
  }

  __device__ __forceinline__ Xyzz<F> total() { return sum; }
};

// In 39-bit limbs, in shared memory. A kernel may have only one.
//
// Bounds, as multiples of p, for Fp2, whose products are twice Fp's. Between additions the
// coordinates are within 8, and a point's are within 128. So p and r are within 11.8, their
// squares within 0.97, and every later product within 0.7. A square is therefore zero
// whenever its residue is.
template <class F> class LimbSum {
  using L = LimbElement<F>;

  // The padding sets neighbours in different banks.
  struct Slots {
    L x, y, zz, zzz, p, t;
    uint4 padding;
  };
  Slots &s;
  bool is_identity;

public:
  using Field = F;
  // Registers bound the blocks of G1, and shared memory those of G2.
  static constexpr uint32_t kThreads = 64 / L::kParts, kBlocks = L::kParts == 1 ? 6 : 7;

  __device__ __forceinline__ explicit LimbSum(const Xyzz<F> &start) : s(slots()) { set(start); }

  // The formulas of Xyzz::add. `point` should be in memory: its y is read again when needed.
  __device__ __forceinline__ void add(const Affine<F> &point, bool negate) {
    F x = point.x;
    if (point.is_identity())
      return;
    auto y = [&] { return negate ? -reread(point.y) : reread(point.y); };
    if (is_identity)
      return set({x, y(), F::one(), F::one()});

    s.p = L::template from<6>(x);
    multiply(s.p, s.zz, &s.x);
    s.t = square(s.p);
    bool same_x = s.t.is_zero();
    if (!same_x) {
      multiply(s.x, s.t);
      multiply(s.zz, s.t);
      multiply(s.p, s.t);
    }
    s.t = L::template from<6>(y());
    multiply(s.t, s.zzz, &s.y);
    if (same_x) {
      is_identity = true;
      if (square(s.t).is_zero())
        set(Xyzz<F>::doubled({reread(point.x), y(), F::one(), F::one()}));
      return;
    }
    // Now x holds q, p holds ppp and t holds r.
    multiply(s.zzz, s.p);
    L x3 = difference(square(s.t), s.p, s.x, 2), gap = s.x - x3;
    s.x = x3;
    cross(s.y, s.p, s.t, gap);
  }

  // Ends the sum.
  __device__ __forceinline__ Xyzz<F> total() {
    if (is_identity)
      return Xyzz<F>::identity();
    s.t = L::real(limbs::Number::one_of_fp());
    multiply(s.x, s.t);
    multiply(s.y, s.t);
    multiply(s.zz, s.t);
    multiply(s.zzz, s.t);
    return {s.x.words(), s.y.words(), s.zz.words(), s.zzz.words()};
  }

private:
  static __device__ __forceinline__ Slots &slots() {
    __shared__ Slots memory[kThreads];
    return memory[threadIdx.x];
  }

  // A load that the compiler cannot replace by registers held since an earlier one.
  static __device__ __forceinline__ F reread(const F &a) {
    const F *address = &a;
#ifdef __CUDACC__
    asm volatile("" : "+l"(address));
#endif
    return *address;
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
