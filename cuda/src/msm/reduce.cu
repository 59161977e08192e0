// Bucket reduction without the serial running sum, so that it fills the card. A window's
// buckets form a matrix, whose row and column sums (its margins) cost two additions a bucket.
// From those comes plane i: the sum of the buckets whose number has bit i set. The host
// computes the total of 2^i * plane i.
#include "curve/running_sum.cuh"
#include "msm/folds.cuh"

using namespace kiln;

namespace {

// The row fold and the column fold of one level share a launch.
template <class Sum> KILN_SUM_KERNEL(Sum) fold_both(Fold first, Fold second) {
  using Total = typename Sum::Total;
  bool exists = sum_index<Sum>() < first.results + second.results;
  uint32_t i = exists ? sum_index<Sum>() : 0;
  Fold fold = i < first.results ? first : second;
  i -= i < first.results ? 0 : first.results;
  uint32_t inner = i & ((1u << fold.inner_bits) - 1), terms = exists ? 1u << fold.bits : 0;
  const Total *src = as<Total>(fold.src) + ((i - inner) << fold.bits) + inner;
  Sum sum;
#pragma unroll 1
  for (uint32_t k = 0; __any_sync(~0u, k < terms); k++)
    sum.add(src + (k < terms ? k << fold.inner_bits : 0), k < terms);
  if (exists)
    sum.store(as<Total>(fold.dst) + i);
}

template <class Sum> int launch_folds(kiln_stream stream, Fold first, Fold second) {
  return launch(stream, sum_grid<Sum>(first.results + second.results), fold_both<Sum>, first,
                second);
}

// Sums src[index(k)] for k below `count` across a block, into *result.
template <class F, class Index>
__device__ void block_sum(Xyzz<F> *result, const Xyzz<F> *src, uint32_t count, Index index) {
  __shared__ Xyzz<F> upper_half[kCurveThreads / 2];
  Xyzz<F> sum = Xyzz<F>::identity();
  // One loop serves the serial part and the tree, so the addition is compiled once.
  for (uint32_t done = 0, half = kCurveThreads / 2; half > 0;) {
    const Xyzz<F> *term = nullptr;
    if (done < count) {
      if (done + threadIdx.x < count)
        term = src + index(done + threadIdx.x);
      done += kCurveThreads;
    } else {
      __syncthreads();
      if (threadIdx.x >= half && threadIdx.x < 2 * half)
        upper_half[threadIdx.x - half] = sum;
      __syncthreads();
      if (threadIdx.x < half)
        term = upper_half + threadIdx.x;
      half /= 2;
    }
    if (term)
      sum.add(*term);
  }
  if (threadIdx.x == 0)
    *result = sum.reduced();
}

// One block to a plane. A window's top plane is its bucket 0.
template <class F>
KILN_CURVE_KERNEL(F)
sum_planes(kiln_ptr planes, kiln_ptr buckets, Margins margins) {
  uint32_t bucket_bits = margins.column_bits + margins.row_bits;
  uint32_t window = blockIdx.x / (bucket_bits + 1), plane = blockIdx.x % (bucket_bits + 1);
  Xyzz<F> *result = as<Xyzz<F>>(planes) + blockIdx.x;
  if (plane == bucket_bits) {
    if (threadIdx.x == 0)
      *result = as<Xyzz<F>>(buckets)[window << bucket_bits].reduced();
    return;
  }
  bool of_columns = plane < margins.column_bits;
  uint32_t bits = of_columns ? margins.column_bits : margins.row_bits;
  uint32_t bit = of_columns ? plane : plane - margins.column_bits;
  const Xyzz<F> *sums = as<Xyzz<F>>(of_columns ? margins.column_sums : margins.row_sums);
  block_sum(result, sums + (window << bits), 1u << (bits - 1),
            [=](uint32_t k) { return ((k >> bit) * 2 + 1) << bit | (k & ((1u << bit) - 1)); });
}

} // namespace

int EntryPoints::msm_reduce(kiln_stream stream, int group, kiln_batch batch, kiln_ptr planes,
                            kiln_ptr buckets, kiln_ptr scratch) {
  Arena arena{scratch};
  Margins margins;
  KILN_TRY(fold_to_margins(
      sum_bytes(stream.curve, group), batch, buckets, arena, margins, [&](Fold columns, Fold rows) {
        return KILN_FOR_SUM(stream, group, launch_folds)(stream, columns, rows);
      }));
  return launch(stream, {batch.windows * batch.bits, kCurveThreads},
                KILN_FOR_GROUP(group, sum_planes), planes, buckets, margins);
}
