// The shape of a Pippenger batch, which sorting, accumulation and reduction share.
//
// An entry is one nonzero digit of one scalar: the point's index, with the top bit set to
// negate it. Digit d goes to bucket |d| mod 2^(bits-1) of its window, so bucket 0 has
// weight 2^(bits-1).
//
// Sorted entries are cut into tiles. A tile that lies within a long bucket is a task of its
// own, and the rest of each bucket is another, so no task has two tiles' worth of
// entries, however skewed the scalars are.
#pragma once

#include "launch.cuh"

namespace kiln {

constexpr uint32_t kNegate = 1u << 31;

constexpr uint32_t kLengthBits = 8, kLongestTask = (1u << kLengthBits) - 1;

// Word `word` of a prepared scalar. Each run of 32 scalars is transposed, so that a window
// reads only the words that it needs.
__device__ inline uint32_t prepared_index(uint32_t scalar, uint32_t word) {
  return (scalar / 32 * 8 + word) * 32 + scalar % 32;
}

struct alignas(8) Range {
  uint32_t begin, end;
};

struct Shape {
  uint32_t entries, buckets, tile_size, tiles;

  explicit Shape(kiln_batch batch)
      : entries(batch.count * batch.windows), buckets(batch.windows << (batch.bits - 1)) {
    // At least twice the mean bucket length, up to 128, so that uniform scalars split few tiles
    // off. A task's length must fit a byte.
    tile_size = 16;
    while (tile_size < 128 && tile_size < 2 * (entries / buckets))
      tile_size *= 2;
    tiles = entries / tile_size;
  }

  __host__ __device__ uint32_t tasks() const { return buckets + tiles; }

  // Where a task's sum goes.
  template <class Total>
  __device__ Total *total_of(uint32_t task, kiln_ptr bucket_sums, const kiln_sorted &sorted) const {
    return task < buckets ? as<Total>(bucket_sums) + task
                          : as<Total>(sorted.tiles) + (task - buckets);
  }

  // The tiles that are split off a bucket's entries.
  __device__ Range tiles_within(Range bucket) const {
    if (bucket.end - bucket.begin < 2 * tile_size)
      return {0, 0};
    return {(bucket.begin + tile_size - 1) / tile_size, bucket.end / tile_size};
  }
};

// The entries of a task: `length` of them from `begin`, jumping by `gap` at `gap_at`.
struct alignas(16) Task {
  uint32_t begin, length, gap_at, gap;

  Task() = default;

  // Tasks below shape.buckets are buckets; the others are tiles. A tile's owner is the
  // bucket that it is split off, or else shape.buckets.
  __device__ Task(const Shape &shape, const uint32_t *owners, const Range *bounds, uint32_t task)
      : Task{} {
    if (task >= shape.buckets) {
      uint32_t tile = task - shape.buckets;
      begin = tile * shape.tile_size;
      length = owners[tile] < shape.buckets ? shape.tile_size : 0;
      return;
    }
    Range bucket = bounds[task], tiles = shape.tiles_within(bucket);
    if (tiles.begin < tiles.end) {
      gap_at = tiles.begin * shape.tile_size;
      gap = (tiles.end - tiles.begin) * shape.tile_size;
    }
    begin = bucket.begin;
    length = bucket.end - bucket.begin - gap;
  }

  __device__ uint32_t position(uint32_t i) const {
    return begin + i + (begin + i >= gap_at ? gap : 0);
  }
};

} // namespace kiln
