// Bucket accumulation, where most of a proof's time goes: a running sum to each task.
#include "curve/running_sum.cuh"
#include "msm/chains.cuh"

using namespace kiln;

namespace {

// Tile sums that one thread adds up at each level of merging.
constexpr uint32_t kMergeFanIn = 4;

// Tasks are in order of length, so a warp's sums end nearly together.
template <class Sum>
KILN_SUM_KERNEL(Sum)
accumulate(Shape shape, kiln_sorted sorted, kiln_ptr point_array, kiln_ptr buckets, bool resume) {
  using Total = typename Sum::Total;
  bool exists = sum_index<Sum>() < shape.tasks();
  uint32_t number = as<uint32_t>(sorted.tasks)[exists ? sum_index<Sum>() : 0];
  Task task(shape, as<uint32_t>(sorted.owners), as<Range>(sorted.bounds), number);
  bool is_tile = number >= shape.buckets;
  uint32_t length = exists ? task.length : 0;
  bool stores = length || (exists && !is_tile && !resume);
  if (!__any_sync(~0u, stores))
    return;
  auto total = [&] { return shape.total_of<Total>(number, buckets, sorted); };
  auto entry_at = [&](uint32_t i) {
    return i < length ? as<uint32_t>(sorted.entries)[task.position(i)] : 0;
  };
  // Only the entry is read ahead. Other warps cover the wait for a point, and a prefetch was
  // slower.
  uint32_t next = entry_at(0);
  Sum sum;
  sum.start(total(), length && resume && !is_tile);
#pragma unroll 1
  for (uint32_t i = 0; __any_sync(~0u, i < length); i++) {
    uint32_t entry = next;
    next = entry_at(i + 1);
    sum.add(as<typename Sum::Term>(point_array) + (entry & ~kNegate), entry & kNegate, i < length);
  }
  if (stores)
    sum.store(total());
}

template <class Sum>
int launch_accumulate(kiln_stream stream, Shape shape, kiln_sorted sorted, kiln_ptr points,
                      kiln_ptr buckets, bool resume) {
  return launch(stream, sum_grid<Sum>(shape.tasks()), accumulate<Sum>, shape, sorted, points,
                buckets, resume);
}

// Adds up the tiles of long buckets, `stride` apart, into the first of each group. The
// call with stride zero adds each bucket's first tile to the bucket.
template <class F>
KILN_CURVE_KERNEL(F)
merge_tiles(Shape shape, kiln_sorted sorted, kiln_ptr buckets, uint32_t stride) {
  if (*as<uint32_t>(sorted.longest) <= stride)
    return;
  Xyzz<F> *tiles = as<Xyzz<F>>(sorted.tiles);
  for (uint32_t tile = thread_index(); tile < shape.tiles; tile += gridDim.x * blockDim.x) {
    uint32_t bucket = as<uint32_t>(sorted.owners)[tile];
    if (bucket == shape.buckets)
      continue;
    Range run = shape.tiles_within(as<Range>(sorted.bounds)[bucket]);
    if (stride ? (tile - run.begin) % (stride * kMergeFanIn) : tile != run.begin)
      continue;
    Xyzz<F> *total = stride ? tiles + tile : as<Xyzz<F>>(buckets) + bucket;
    uint32_t end = stride ? min(run.end, tile + stride * kMergeFanIn) : tile + 1;
    Xyzz<F> sum = *total;
    for (uint32_t other = tile + stride; other < end; other += max(stride, 1u))
      sum.add(tiles[other]);
    *total = sum;
  }
}

} // namespace

int EntryPoints::msm_accumulate(kiln_stream stream, int group, kiln_batch batch, kiln_sorted sorted,
                                kiln_ptr points, kiln_ptr buckets, int resume) {
  Shape shape(batch);
  if (batch.chain_length) {
    KILN_TRY(require_bls12_381(stream));
    KILN_TRY(sum_chains(stream, group, batch, sorted, points, buckets, resume));
  } else {
    KILN_TRY(KILN_FOR_SUM(stream, group, launch_accumulate)(stream, shape, sorted, points, buckets,
                                                            resume));
  }

  // Uniform scalars leave nothing to merge, so a small grid keeps these launches cheap.
  Grid grid = cover(shape.tiles, kCurveThreads);
  grid.blocks = std::min<uint32_t>(grid.blocks, 6 * stream.multiprocessors);
  auto merge = KILN_FOR_GROUP(group, merge_tiles);
  for (uint32_t stride = 1; stride < batch.count / shape.tile_size; stride *= kMergeFanIn)
    KILN_TRY(launch(stream, grid, merge, shape, sorted, buckets, stride));
  return launch(stream, grid, merge, shape, sorted, buckets, 0u);
}
