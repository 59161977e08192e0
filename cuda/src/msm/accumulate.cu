// Bucket accumulation, where most of a proof's time goes: each task gets a running sum or an affine
// one, and then the tiles of long buckets are added to their heads. tasks.cuh defines these words.
#include "curve/running_sum.cuh"
#include "msm/scratch.cuh"

using namespace kiln;

namespace {

// Tile sums that one thread adds up at each level of merging.
constexpr uint32_t kMergeFanIn = 4;

template <class Sum>
KILN_SUM_KERNEL(Sum)
accumulate(Tasks tasks, kiln_ptr point_array, kiln_ptr buckets, kiln_ptr tile_sums, bool resume) {
  using Total = typename Sum::Total;
  uint32_t place = sum_index<Sum>(), tiles = tasks.order->tiles();
  bool is_tile = place < tiles, is_head = !is_tile && place - tiles < tasks.shape.buckets;
  uint32_t number = is_tile || is_head ? tasks.places[place] : 0;
  uint32_t begin = number, length = is_tile ? tasks.shape.tile_size : 0;
  if (is_head) {
    begin = tasks.begins[number];
    length = tasks.head_of(tasks.begins[number + 1] - begin);
  }
  bool stores = length || (is_head && !resume);
  if (!__any_sync(~0u, stores))
    return;
  auto total = [&] {
    return is_tile ? as<Total>(tile_sums) + sum_index<Sum>() : as<Total>(buckets) + number;
  };
  auto entry_at = [&](uint32_t i) { return i < length ? tasks.entries[begin + i] : 0; };
  // Only the entry is read ahead. Other warps cover the wait for a point, and a prefetch was
  // slower.
  uint32_t next = entry_at(0);
  Sum sum;
  sum.start(total(), length && resume && is_head);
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
int launch_accumulate(kiln_stream stream, const Scratch &scratch, kiln_accumulation work) {
  return launch(stream, sum_grid<Sum>(scratch.tasks.shape.most_tasks()), accumulate<Sum>,
                scratch.tasks, work.points, work.buckets, scratch.tile_sums, work.resume);
}

// Adds up the tiles of long buckets, `stride` apart, into the first of each group. The call with
// stride zero adds each bucket's first tile to its head. `sums` are the buckets, or the affine sums
// of all tasks, from which the call with stride one takes the tiles.
template <class F>
KILN_CURVE_KERNEL(F)
merge_tiles(Tasks tasks, kiln_ptr tile_sums, kiln_ptr sums, uint32_t stride) {
  bool affine = KILN_FILECOIN_CURVE && tasks.diagonals, lifts = affine && stride == 1;
  if (tasks.order->most_tiles <= stride && !lifts)
    return;
  Xyzz<F> *tiles = as<Xyzz<F>>(tile_sums);
  Affine<F> *affine_sums = as<Affine<F>>(sums);
  auto tile_at = [&](uint32_t tile) {
    return lifts ? Xyzz<F>::of(affine_sums[tile]) : tiles[tile];
  };
  for (uint32_t tile = thread_index(); tile < tasks.order->tiles();
       tile += gridDim.x * blockDim.x) {
    LongBucket cut = tasks.long_buckets[tasks.owners[tile]];
    if (stride ? (tile - cut.first_tile) % (stride * kMergeFanIn) : tile != cut.first_tile)
      continue;
    Affine<F> *head = affine && !stride ? affine_sums + tasks.places[cut.bucket] : nullptr;
    Xyzz<F> *total = stride ? tiles + tile : as<Xyzz<F>>(sums) + cut.bucket;
    uint32_t end = stride ? min(cut.first_tile + cut.tiles, tile + stride * kMergeFanIn) : tile + 1;
    Xyzz<F> sum = head ? Xyzz<F>::of(*head) : stride ? tile_at(tile) : *total;
    for (uint32_t other = tile + stride; other < end; other += max(stride, 1u))
      sum.add(tile_at(other));
    if (head)
      *head = sum.to_affine(inverse(sum.zzz));
    else
      *total = sum;
  }
}

int merge_long_buckets(kiln_stream stream, int group, kiln_batch batch, const Scratch &scratch,
                       kiln_ptr sums) {
  const Shape &shape = scratch.tasks.shape;
  // Uniform scalars leave nothing to merge, so a small grid keeps these launches cheap.
  Grid grid = cover(shape.most_tiles, kCurveThreads);
  grid.blocks = std::min<uint32_t>(grid.blocks, 6 * stream.multiprocessors);
  auto merge = [&](uint32_t stride) {
    return launch(stream, grid, KILN_FOR_GROUP(group, merge_tiles), scratch.tasks,
                  scratch.tile_sums, sums, stride);
  };
  uint32_t most_in_bucket = batch.count * shape.copies / shape.tile_size;
  for (uint32_t stride = 1; stride == 1 || stride < most_in_bucket; stride *= kMergeFanIn)
    KILN_TRY(merge(stride));
  return merge(0);
}

} // namespace

int EntryPoints::msm_accumulate(kiln_stream stream, int group, kiln_batch batch,
                                kiln_accumulation work) {
  Scratch scratch(work.scratch, stream.curve, group, batch);
  if (!batch.affine) {
    KILN_TRY(KILN_FOR_SUM(stream, group, launch_accumulate)(stream, scratch, work));
    return merge_long_buckets(stream, group, batch, scratch, work.buckets);
  }
  if (work.resume)
    return cudaErrorInvalidValue;
  AffineTasks share{scratch.tasks.order,
                    scratch.tasks.diagonals,
                    work.share * affine_blocks(stream),
                    batch.count - work.appended,
                    work.points,
                    work.copies};
  KILN_TRY(sum_affine_tasks(stream, group, share, scratch.affine_sums));
  if (work.share + 1 < scratch.tasks.shape.copies)
    return cudaSuccess;
  return merge_long_buckets(stream, group, batch, scratch, scratch.affine_sums);
}
