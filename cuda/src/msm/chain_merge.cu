// From the sums of segments to those of tasks.
#include "async_copy.cuh"
#include "curve/running_sum.cuh"
#include "msm/chains.cuh"

using namespace kiln;

namespace {

// One warp to a row.
template <class Sum>
KILN_SUM_KERNEL(Sum)
merge_segments(Chains chains, Shape shape, kiln_sorted sorted, kiln_ptr buckets, bool resume) {
#if KILN_HAS_CHAINS
  uint32_t row = uniform(thread_index() / kWarpSize);
  if (row >= chains.rows)
    return;
  bool exists = sum_index<Sum>() < shape.tasks();
  uint32_t number = as<uint32_t>(sorted.tasks)[exists ? sum_index<Sum>() : 0];
  uint32_t begin = chains.starts[row], end = chains.starts[row + 1];
  uint32_t segments = begin < end ? chains.record(row, end - 1) + 1 - chains.record(row, begin) : 0;
  bool is_bucket = exists && number < shape.buckets;
  auto *term = reinterpret_cast<const typename Sum::Term *>(chains.records) +
               (chains.record(row, begin) * chains.width + sum_index<Sum>() % chains.width);
  bool stores = segments ? exists : is_bucket && !resume;
  if (!__any_sync(~0u, stores))
    return;

  auto *total = shape.total_of<typename Sum::Total>(number, buckets, sorted);
  Sum sum;
  sum.start(total, is_bucket && resume);
#pragma unroll 1
  for (; __any_sync(~0u, segments); segments--, term += chains.width) {
    if (segments > 1)
      prefetch(term + chains.width);
    sum.add(term, false, true);
  }
  if (stores)
    sum.store(total);
#else
  __trap();
#endif
}

} // namespace

int kiln::sum_chains(kiln_stream stream, int group, kiln_batch batch, kiln_sorted sorted,
                     kiln_ptr points, kiln_ptr buckets, bool resume) {
  Shape shape(batch);
  Chains chains(group, batch, sorted);
  KILN_TRY(sum_segments(stream, group, chains, points));
  bool g1 = group == KILN_G1;
  Grid grid = (g1 ? sum_grid<TensorG1Sum> : sum_grid<TensorG2Sum>)(shape.tasks());
  return launch(stream, grid, g1 ? merge_segments<TensorG1Sum> : merge_segments<TensorG2Sum>,
                chains, shape, sorted, buckets, resume);
}
