// The shape of a Pippenger batch, which sorting, accumulation and reduction share.
//
// A prepared digit is a field of `bits` bits, less half their range. Its magnitude modulo that half
// is its bucket. So the bucket 0 of binary digits has weight 2^(bits-1). An entry is one nonzero
// digit of one scalar: the point's index, with the top bit set to negate it.
#pragma once

#include "launch.cuh"

namespace kiln {

constexpr uint32_t kWarpSize = 32;

constexpr uint32_t kNegate = 1u << 31;
// An entry that stands for the identity. Its index is 0, so its point may be fetched.
constexpr uint32_t kAbsent = 1u << 30;

constexpr uint32_t kLongestTask = 255, kMostWindows = 64;

// Word `word` of a prepared scalar, in an array that has `words` words of each. Each run of 32
// scalars is transposed, so that a window reads only the words that it needs.
constexpr uint32_t kPreparedWords = 8;
__device__ inline uint32_t prepared_index(uint32_t scalar, uint32_t word,
                                          uint32_t words = kPreparedWords) {
  return (scalar / 32 * words + word) * 32 + scalar % 32;
}

// One word of the prepared scalars, from some scalar on.
struct PreparedWords {
  uint32_t *first;
  uint32_t words; // of each scalar, in this word's array

  __device__ __forceinline__ PreparedWords(kiln_digits digits, uint32_t scalar, uint32_t word) {
    bool spilled = word >= kPreparedWords;
    words = spilled ? digits.spill_words : kPreparedWords;
    first = as<uint32_t>(spilled ? digits.spill : digits.prepared) +
            prepared_index(scalar, word % kPreparedWords, words);
  }

  // That of the scalar 32 * runs further on.
  __device__ __forceinline__ const uint32_t *after(uint32_t runs) const {
    return as<uint32_t>(reinterpret_cast<kiln_ptr>(first) + uint64_t(runs) * (words * 32 * 4));
  }
};

// A nonzero Eisenstein digit is +-w^u (x + y t), for t = 1 + w and one (x, y) of the kite with
// x > 0, y >= 0, 2x + y <= side and x + 2y <= side. That is a sixth of the digits' hexagon. The
// kite's two triangles fill a rectangle of cells, of which the first is unused.
struct Kite {
  uint32_t side;

  __host__ __device__ uint32_t pitch() const { return side / 2 + 2; }
  __host__ __device__ uint32_t area() const { return (side / 3 + 1) * pitch(); }
  // They make whole warps.
  __host__ __device__ uint32_t cells() const { return ceil_div(area(), kWarpSize) * kWarpSize; }

  __device__ uint32_t cell(uint32_t x, uint32_t y) const {
    return x > y ? y * pitch() + x - y : area() - 1 - (x * pitch() + y - x);
  }

  // Cell c has a bucket for each u, numbered 3c + 2 - u: in the order of Horner's rule.
  static constexpr uint32_t kTurns = 3;
};

struct Shape {
  uint32_t window_buckets;
  uint32_t copies, sets; // the windows that share a set of buckets, and the number of sets
  uint32_t buckets, entries;
  uint32_t tile_size, most_tiles; // see tasks.cuh

  explicit Shape(kiln_batch batch)
      : window_buckets(batch.side ? Kite::kTurns * Kite{batch.side}.cells()
                                  : 1u << (batch.bits - 1)),
        copies(batch.joined ? batch.windows : 1), sets(batch.windows / copies),
        buckets(sets * window_buckets), entries(batch.count * batch.windows) {
    // Uniform digits almost never make a bucket this long. Affine batches are large, so there the
    // tiles' memory matters more than the time of one task.
    tile_size = std::clamp(2 * (entries / buckets) + 16, batch.affine ? 64u : 16u, kLongestTask);
    most_tiles = entries / tile_size;
  }

  __host__ __device__ uint32_t most_tasks() const { return buckets + most_tiles; }
};

} // namespace kiln
