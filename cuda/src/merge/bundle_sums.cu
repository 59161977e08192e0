// The affine sum of each bundle's points.
#include "curve/xyzz.cuh"
#include "merge/bundles.cuh"

using namespace kiln;

namespace {

// Returns 1/a, for a nonzero a in each thread of the block. An inversion costs as much as eight
// additions in G1, so one warp makes them all, by Montgomery's trick. Blocks pick different warps,
// which have different schedulers.
template <class F> __device__ __forceinline__ F inverse_in_block(const F &a) {
  __shared__ F values[kCurveThreads], products_before[kCurveThreads];
  values[threadIdx.x] = a;
  __syncthreads();
  if (threadIdx.x / 32 == blockIdx.x % (kCurveThreads / 32)) {
    const uint32_t lane = threadIdx.x % 32;
    F running = values[lane];
#pragma unroll 1
    for (uint32_t i = lane + 32; i < kCurveThreads; i += 32) {
      products_before[i] = running;
      running = Xyzz<F>::product(running, values[i]);
    }
    running = inverse(running);
#pragma unroll 1
    for (uint32_t i = lane + kCurveThreads - 32; i > lane; i -= 32) {
      F value = values[i];
      values[i] = Xyzz<F>::product(running, products_before[i]);
      running = Xyzz<F>::product(running, value);
    }
    values[lane] = running;
  }
  __syncthreads();
  return values[threadIdx.x];
}

// A point is in one bundle at most, so no other thread reads the point that a sum overwrites.
template <class F>
KILN_CURVE_KERNEL(F)
sum_bundles(kiln_bundles lists, kiln_ptr point_array, kiln_ptr table) {
  Affine<F> *points = as<Affine<F>>(point_array);
  visit_bundles(lists, [&](uint32_t place, bool exists) {
    uint32_t number = exists ? as<uint32_t>(lists.order)[place] : 0;
    Bundle bundle(lists, number, exists);
    Xyzz<F> sum = Xyzz<F>::identity();
#pragma unroll 1
    for (uint32_t i = 0; i < bundle.size; i++)
      sum.add(points[bundle.members[i]]);
    F zzz_inverse = inverse_in_block(sum.is_identity() ? F::one() : sum.zzz);
    if (bundle.size)
      *(table ? as<Affine<F>>(table) + number : points + bundle.members[0]) =
          sum.to_affine(zzz_inverse);
  });
}

} // namespace

int EntryPoints::merge_points(kiln_stream stream, int group, kiln_bundles lists, kiln_ptr points,
                              kiln_ptr table) {
  return launch(stream, bundle_grid(stream, lists, kCurveThreads),
                KILN_FOR_GROUP(group, sum_bundles), lists, points, table);
}
