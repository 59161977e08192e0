// The tasks of a batch: the sums into which its entries are cut, in order of length.
//
// The sort leaves a list of entries for each bucket of each window, end to end: list i is from
// entries[begins[i]] up to entries[begins[i + 1]]. Windows that share their buckets join their
// lists. A bucket's first entries are a task, its head. If it has more than a tile's worth, the
// rest are whole tiles, each a task of its own. So no task is long, however skewed the scalars are.
//
// A task's place is its number in the order by falling length, in which tiles come first. So the
// tasks of a warp end nearly together.
//
// For affine sums, a row is a warp's worth of adjacent places, and the entries are laid out again
// in diagonals: entry i of the task at place p is diagonals[starts[i] + p]. kAbsent entries fill
// each diagonal's last row.
#pragma once

#include "msm/batch.cuh"

namespace kiln {

constexpr uint32_t kLengths = kLongestTask + 1;

// The affine kernel has kAffineBlocks blocks on a multiprocessor, in each of a batch's shares (see
// kiln_accumulation).
constexpr uint32_t kAffineBlocks = 3, kMostAffineBlocks = 1024;

inline uint32_t affine_blocks(kiln_stream stream) {
  return std::min<uint32_t>(kAffineBlocks * stream.multiprocessors, kMostAffineBlocks);
}

// The places in a row.
constexpr uint32_t row_width(int group) { return group == KILN_G1 ? kWarpSize : kWarpSize / 2; }

// What the kernels count before they can place anything. It starts as zeros.
struct Order {
  // The long buckets times 2^32, plus their tiles. One addition claims a range of both.
  unsigned long long cuts;
  uint32_t most_tiles;           // of one bucket
  uint32_t heads[kLengths];      // of each length, and then the next free place for that length
  uint32_t rows[kLengths + 1];   // that have an entry i
  uint32_t starts[kLengths + 1]; // of the diagonals
  uint32_t crowded_bins;
  uint32_t entries[kMostWindows]; // of each window
  // Of each block of the affine kernel, and then the number of rows.
  uint32_t first_rows[KILN_MOST_COPIES * kMostAffineBlocks + 1];

  __device__ uint32_t long_buckets() const { return cuts >> 32; }
  __device__ uint32_t tiles() const { return uint32_t(cuts); }
};

struct LongBucket {
  uint32_t bucket, first_tile, tiles;
};

struct Tasks {
  Shape shape;
  uint32_t *entries = nullptr, *begins = nullptr;
  Order *order = nullptr;
  LongBucket *long_buckets = nullptr; // in the order of their tiles
  uint32_t *owners = nullptr;         // of each tile: its number among those
  // For running sums, the bucket of the head at each place, or where a tile's entries begin. For
  // affine sums, the place of each bucket's head, or kAbsent if it is empty.
  uint32_t *places = nullptr;
  uint32_t *diagonals = nullptr; // of affine sums

  // The entries of a bucket.
  __device__ uint32_t length(uint32_t bucket) const {
    uint32_t sum = 0;
#pragma unroll
    for (uint32_t copy = 0; copy < KILN_MOST_COPIES; copy++)
      if (const uint32_t *list = begins + (copy * shape.buckets + bucket); copy < shape.copies)
        sum += list[1] - list[0];
    return sum;
  }

  __device__ uint32_t head_of(uint32_t length) const {
    return length <= shape.tile_size ? length : (length - 1) % shape.tile_size + 1;
  }
};

// Fills the other arrays from the entries and their begins.
int order_tasks(kiln_stream stream, int group, const Tasks &tasks);

} // namespace kiln
