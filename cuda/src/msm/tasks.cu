// From the lists of buckets to tasks in order of length: a counting sort, in global memory.
#include "async_copy.cuh"
#include "block_scan.cuh"
#include "msm/scratch.cuh"

using namespace kiln;

namespace {

__global__ __launch_bounds__(kLengths) void count_tasks(Tasks tasks) {
  __shared__ uint32_t counts[kLengths];
  counts[threadIdx.x] = 0;
  __syncthreads();
  Order &order = *tasks.order;
  for (uint32_t bucket = thread_index(); bucket < tasks.shape.buckets;
       bucket += gridDim.x * kLengths) {
    uint32_t length = tasks.length(bucket), head = tasks.head_of(length);
    atomicAdd(counts + head, 1);
    if (head < length) {
      uint32_t tiles = (length - head) / tasks.shape.tile_size;
      uint64_t before = atomicAdd(&order.cuts, 1ull << 32 | tiles);
      tasks.long_buckets[before >> 32] = {bucket, uint32_t(before), tiles};
      atomicMax(&order.most_tiles, tiles);
    }
  }
  __syncthreads();
  if (counts[threadIdx.x])
    atomicAdd(order.heads + threadIdx.x, counts[threadIdx.x]);
}

// In additions by one warp: what a row costs beyond its additions, and a block's inversion.
constexpr float kRowCost = 0.2, kRoundCost = 25;

// Gives the affine kernel's blocks adjacent rows of equal cost. A block has a round for each entry
// of its rows, so each of its additions bears a share of an inversion that grows with their length.
__device__ void share_rows(Order &order, uint32_t length, uint32_t slices, uint32_t blocks) {
  __shared__ float costs[kLengths], befores[kLengths];
  __syncthreads();
  uint32_t rows = length ? order.rows[length - 1] - order.rows[length] : 0;
  costs[length] = (length + kRowCost - 1) * (1 + kRoundCost * length * blocks / max(slices, 1u));
  auto [before, total] = scan_block<kLengths>(costs[length] * rows);
  befores[length] = before;
  __syncthreads();
  for (uint32_t block = threadIdx.x; block < blocks; block += kLengths) {
    float at = total * block / blocks;
    uint32_t n = 1;
    while (befores[n] > at)
      n++;
    uint32_t within = (at - befores[n]) / costs[n];
    order.first_rows[block] = min(order.rows[n] + within, order.rows[n - 1]);
  }
  if (threadIdx.x == 0)
    order.first_rows[blocks] = order.rows[0];
}

// One block, with a thread for each length from the longest down.
__global__ __launch_bounds__(kLengths) void plan_places(Tasks tasks, uint32_t width,
                                                        uint32_t blocks) {
  Order &order = *tasks.order;
  uint32_t length = kLongestTask - threadIdx.x;
  uint32_t tiles = length == tasks.shape.tile_size ? order.tiles() : 0;
  uint32_t longer = scan_block<kLengths>(order.heads[length] + tiles).before;
  order.heads[length] = longer + tiles;
  if (!tasks.diagonals)
    return;
  uint32_t rows = (longer + width - 1) / width;
  auto [later, slices] = scan_block<kLengths>(rows);
  uint32_t start = (slices - later - rows) * width;
  order.rows[length] = rows, order.starts[length] = start;
  for (uint32_t place = longer; place < rows * width; place++)
    tasks.diagonals[start + place] = kAbsent;
  share_rows(order, length, slices, blocks);
}

// The lists of a bucket, as one. List c is shifts[c] further on than the sort left it.
class JoinedList {
  uint32_t firsts[KILN_MOST_COPIES], offsets[KILN_MOST_COPIES] = {};

public:
  __device__ __forceinline__ JoinedList(const Tasks &tasks, uint32_t bucket,
                                        const uint32_t *shifts) {
    uint32_t length = 0;
#pragma unroll
    for (uint32_t copy = 0; copy < KILN_MOST_COPIES; copy++) {
      firsts[copy] = length;
      if (copy < tasks.shape.copies) {
        const uint32_t *list = tasks.begins + (copy * tasks.shape.buckets + bucket);
        offsets[copy] = list[0] + shifts[copy] - length;
        length += list[1] - list[0];
      }
    }
  }

  // Where entry i is.
  __device__ __forceinline__ uint32_t position(uint32_t i) const {
    uint32_t offset = offsets[0];
#pragma unroll
    for (uint32_t copy = 1; copy < KILN_MOST_COPIES; copy++)
      offset = i >= firsts[copy] ? offsets[copy] : offset;
    return offset + i;
  }
};

// A block places up to kMostHeads adjacent buckets' heads. For affine sums it holds their entries.
constexpr uint32_t kThreads = 512, kEach = 4, kMostHeads = kThreads * kEach, kHeld = 15 << 10;

// Starts to copy the lists of a range of buckets to shared memory, if they fit, and sets how far
// each window's are shifted there.
__device__ __forceinline__ bool hold_lists(const Tasks &tasks, uint32_t first, uint32_t count,
                                           uint32_t *shifts) {
  constexpr uint32_t kPerPiece = kPieceBytes / sizeof(uint32_t);
  uint32_t from[KILN_MOST_COPIES] = {}, to[KILN_MOST_COPIES] = {}, pieces = 0;
#pragma unroll
  for (uint32_t copy = 0; copy < KILN_MOST_COPIES; copy++)
    if (copy < tasks.shape.copies) {
      const uint32_t *lists = tasks.begins + (copy * tasks.shape.buckets + first);
      from[copy] = lists[0] / kPerPiece, to[copy] = (lists[count] + kPerPiece - 1) / kPerPiece;
      pieces += to[copy] - from[copy];
    }
  if (pieces > kHeld / kPerPiece)
    return false;
  pieces = 0;
#pragma unroll
  for (uint32_t copy = 0; copy < KILN_MOST_COPIES; copy++) {
    uint32_t shift = pieces - from[copy];
    for (uint32_t i = from[copy] + threadIdx.x; i < to[copy]; i += kThreads)
      start_copy(dynamic_shared() + (i + shift), reinterpret_cast<uint4 *>(tasks.entries) + i);
    shifts[copy] = shift * kPerPiece, pieces += to[copy] - from[copy];
  }
  return true;
}

// A block sorts its heads by length, and claims places for each length at once. So a warp writes
// runs of adjacent places.
template <bool Affine>
__global__ __launch_bounds__(kThreads, KILN_HAS_AFFINE_SUMS
                                           ? 3
                                           : 2) void place_heads(Tasks tasks, uint32_t per_block) {
  __shared__ uint32_t counts[kLengths], claimed[kLengths], starts[kLengths], sorted[kMostHeads];
  uint32_t t = threadIdx.x, first = blockIdx.x * per_block;
  uint32_t count = min(per_block, tasks.shape.buckets - first), shifts[KILN_MOST_COPIES] = {};
  bool held = Affine && hold_lists(tasks, first, count, shifts);
  if (t < kLengths)
    counts[t] = 0, starts[t] = tasks.order->starts[t];
  uint32_t lengths[kEach], ranks[kEach];
#pragma unroll
  for (uint32_t k = 0; k < kEach; k++)
    if (uint32_t i = k * kThreads + t; i < count)
      lengths[k] = tasks.head_of(tasks.length(first + i));
  __syncthreads();
#pragma unroll
  for (uint32_t k = 0; k < kEach; k++)
    if (k * kThreads + t < count)
      ranks[k] = atomicAdd(counts + lengths[k], 1);
  __syncthreads();
  if (t < kLengths && counts[t])
    claimed[t] = atomicAdd(tasks.order->heads + t, counts[t]);
  scan_counts<kThreads>(counts, kLengths);
#pragma unroll
  for (uint32_t k = 0; k < kEach; k++)
    if (uint32_t i = k * kThreads + t; i < count) {
      sorted[counts[lengths[k]] + ranks[k]] = lengths[k] * kMostHeads + i;
      if (Affine)
        tasks.places[first + i] = lengths[k] ? claimed[lengths[k]] + ranks[k] : kAbsent;
    }
  await_copies();
  __syncthreads();

  const uint32_t *entries = held ? &dynamic_shared()->x : tasks.entries;
  for (uint32_t i = t; i < count; i += kThreads) {
    uint32_t length = sorted[i] / kMostHeads, bucket = first + sorted[i] % kMostHeads;
    uint32_t place = claimed[length] + i - counts[length];
    if constexpr (Affine) {
      JoinedList list(tasks, bucket, shifts);
      for (uint32_t k = 0; k < length; k++)
        tasks.diagonals[starts[k] + place] = entries[list.position(k)];
    } else {
      tasks.places[place] = bucket;
    }
  }
}

__global__ void place_tiles(Tasks tasks) {
  const Order &order = *tasks.order;
  uint32_t size = tasks.shape.tile_size, unshifted[KILN_MOST_COPIES] = {};
  for (uint32_t tile = thread_index(); tile < order.tiles(); tile += gridDim.x * blockDim.x) {
    // The last long bucket that starts at or before the tile.
    uint32_t owner = 0;
    for (uint32_t end = order.long_buckets(); owner + 1 < end;) {
      uint32_t middle = (owner + end) / 2;
      (tasks.long_buckets[middle].first_tile <= tile ? owner : end) = middle;
    }
    tasks.owners[tile] = owner;
    LongBucket cut = tasks.long_buckets[owner];
    uint32_t first = tasks.head_of(tasks.length(cut.bucket)) + (tile - cut.first_tile) * size;
    JoinedList list(tasks, cut.bucket, unshifted);
    if (!tasks.diagonals)
      tasks.places[tile] = list.position(first);
    for (uint32_t k = 0; tasks.diagonals && k < size; k++)
      tasks.diagonals[order.starts[k] + tile] = tasks.entries[list.position(first + k)];
  }
}

} // namespace

int kiln::order_tasks(kiln_stream stream, int group, const Tasks &tasks) {
  const Shape &shape = tasks.shape;
  auto striding = [=](uint32_t items) {
    return Grid{std::min<uint32_t>(ceil_div(items, kLengths), 8 * stream.multiprocessors),
                kLengths};
  };
  KILN_TRY(launch(stream, striding(shape.buckets), count_tasks, tasks));
  KILN_TRY(launch(stream, {1, kLengths}, plan_places, tasks, row_width(group),
                  shape.copies * affine_blocks(stream)));
  if (tasks.diagonals) {
    // The lists of uniform digits fill most of what a block holds.
    uint32_t heads = std::clamp(0.94 * kHeld * shape.buckets / shape.entries, 1., 1. * kMostHeads);
    Grid grid{uint32_t(ceil_div(shape.buckets, heads)), kThreads, kHeld * sizeof(uint32_t)};
    KILN_TRY(launch(stream, grid, place_heads<true>, tasks, heads));
  } else {
    Grid grid{uint32_t(ceil_div(shape.buckets, kMostHeads)), kThreads};
    KILN_TRY(launch(stream, grid, place_heads<false>, tasks, kMostHeads));
  }
  return launch(stream, striding(shape.most_tiles), place_tiles, tasks);
}
