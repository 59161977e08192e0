// Scalar multiplication of one base, for making keys, and by one factor, for the copies of an MSM.
#include "curve/xyzz.cuh"
#include "field/fr.cuh"
#include "launch.cuh"

using namespace kiln;

namespace {

// Results that share an inversion, which costs about as much as 6 additions.
constexpr uint32_t kSharing = 8;

template <class F> __device__ __noinline__ void add_to(Xyzz<F> &sum, const Affine<F> *point) {
  Xyzz<F> in_registers = sum;
  in_registers.add(*point);
  sum = in_registers;
}

template <class F> __device__ Xyzz<F> multiple_of(const Affine<F> *point, uint32_t factor) {
  Xyzz<F> sum = Xyzz<F>::identity();
  for (int bit = 31 - __clz(factor); bit >= 0; bit--) {
    sum = Xyzz<F>::doubled(sum);
    if (factor >> bit & 1)
      add_to(sum, point);
  }
  return sum;
}

template <class F>
KILN_CURVE_KERNEL(F)
fill_table(kiln_ptr table, kiln_ptr bases, uint32_t bits, uint32_t count) {
  uint32_t i = thread_index();
  if (i >= count)
    return;
  Xyzz<F> sum = multiple_of(as<Affine<F>>(bases) + (i >> bits), i % (1u << bits));
  as<Affine<F>>(table)[i] = sum.to_affine(inverse(sum.zzz));
}

// Sets dst[i] to make(i), for this thread's share of `count`. Until a result is known, its place in
// dst holds the product of the denominators before it (Montgomery's trick).
template <class F, class Make>
__device__ __forceinline__ void make_affine(kiln_ptr dst, uint32_t count, kiln_ptr scratch,
                                            Make make) {
  Affine<F> *results = as<Affine<F>>(dst);
  Xyzz<F> *sums = as<Xyzz<F>>(scratch);
  int first = thread_index() * kSharing, end = min(first + kSharing, count);
  if (first >= end)
    return;
  F denominators = F::one();
  for (int i = first; i < end; i++) {
    Xyzz<F> sum = sums[i] = make(i);
    results[i].x = denominators;
    if (!sum.is_identity())
      denominators = Xyzz<F>::product(denominators, sum.zzz);
  }
  F remaining = inverse(denominators);
  for (int i = end - 1; i >= first; i--) {
    results[i] = sums[i].to_affine(Xyzz<F>::product(remaining, results[i].x));
    if (!sums[i].is_identity())
      remaining = Xyzz<F>::product(remaining, sums[i].zzz);
  }
}

template <class F>
KILN_CURVE_KERNEL(F)
multiply(kiln_ptr dst, const Fr *scalars, uint32_t count, kiln_ptr table, uint32_t bits,
         kiln_ptr scratch) {
  make_affine<F>(dst, count, scratch, [=](int i) {
    Fr scalar = scalars[i].to_integer();
    Xyzz<F> sum = Xyzz<F>::identity();
    for (uint32_t window = 0; window * bits < 255; window++) {
      uint32_t digit = bit_field([&](uint32_t k) { return scalar.w[k]; }, window * bits, bits);
      add_to(sum, as<Affine<F>>(table) + (window << bits | digit));
    }
    return sum;
  });
}

template <class F>
KILN_CURVE_KERNEL(F)
copy_points(kiln_ptr dst, kiln_ptr points, uint32_t count, uint32_t factor, kiln_ptr scratch) {
  make_affine<F>(dst, count, scratch,
                 [=](int i) { return multiple_of(as<Affine<F>>(points) + i, factor); });
}

} // namespace

int kiln_fixed_base_table(kiln_stream stream, int group, kiln_ptr table, kiln_ptr bases,
                          uint32_t bits) {
  KILN_TRY(require_bls12_381(stream));
  uint32_t count = ceil_div(255, bits) << bits;
  return launch(stream, cover(count, kCurveThreads), KILN_FOR_GROUP(group, fill_table), table,
                bases, bits, count);
}

int kiln_fixed_base_multiply(kiln_stream stream, int group, kiln_ptr dst, kiln_ptr scalars,
                             uint32_t count, kiln_ptr table, uint32_t bits, kiln_ptr scratch) {
  KILN_TRY(require_bls12_381(stream));
  return launch(stream, cover(ceil_div(count, kSharing), kCurveThreads),
                KILN_FOR_GROUP(group, multiply), dst, as<Fr>(scalars), count, table, bits, scratch);
}

int kiln_msm_copy_points(kiln_stream stream, int group, kiln_ptr dst, kiln_ptr points,
                         uint32_t count, uint32_t factor, kiln_ptr scratch) {
  KILN_TRY(require_bls12_381(stream));
  return launch(stream, cover(ceil_div(count, kSharing), kCurveThreads),
                KILN_FOR_GROUP(group, copy_points), dst, points, count, factor, scratch);
}
