// The layout of a batch whose buckets are summed in affine coordinates.
//
// A row is one warp's worth of tasks that are adjacent in the order by length: 32 in G1, and 16 in
// G2. Its slice i is entry i of each task, or padding where a task is shorter. The slices of all
// rows lie end to end, and are cut into chains of equal length. So a warp's lanes share all
// control, and the work divides evenly among warps whatever the buckets' lengths.
//
// A segment is what a row and a chain have in common. It is summed in record number
// row + chain, so a row's records are adjacent, and adding them up gives its tasks' sums.
#pragma once

#include "msm/batch.cuh"

// Cards of other generations lack the shared memory or the bandwidth, and get empty kernels.
#if !defined(__CUDA_ARCH__) || (__CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1100)
#define KILN_HAS_CHAINS 1
#endif

namespace kiln {

constexpr uint32_t kWarpSize = 32;

// An entry that stands for the identity. Its index is 0, so its point may be fetched.
constexpr uint32_t kPadding = 1u << 30;

// A slice's mark is its record's number, with a flag for each end of the segment.
constexpr uint32_t kOpens = 1u << 31, kCloses = 1u << 30, kRecordMask = kCloses - 1;

// A record has two elements of Fp for each lane, in pieces of 16 bytes.
constexpr uint32_t kRecordPieces = 6 * kWarpSize;

// Lane 0's value. The compiler knows that a branch on it keeps the warp together.
__device__ __forceinline__ uint32_t uniform(uint32_t value) { return __shfl_sync(~0u, value, 0); }

struct Chains {
  uint32_t length, width, rows;
  uint32_t *slices; // [slice][width]; the one after the last may be read
  uint32_t *marks;  // [slice]
  uint32_t *starts; // the first slice of each row, and then the number of slices
  uint4 *records;

  Chains(int group, kiln_batch batch, const kiln_sorted &sorted)
      : length(batch.chain_length), width(group == KILN_G1 ? kWarpSize : kWarpSize / 2),
        rows(ceil_div(Shape(batch).tasks(), width)), slices(as<uint32_t>(sorted.slices)),
        marks(as<uint32_t>(sorted.marks)), starts(as<uint32_t>(sorted.starts)),
        records(as<uint4>(sorted.records)) {}

  __device__ uint32_t record(uint32_t row, uint32_t slice) const { return row + slice / length; }
};

// Takes the slices, marks and starts from the arena, and returns the bytes that the records need.
uint64_t allocate_chains(Arena &arena, int group, kiln_batch batch, kiln_sorted &sorted);

// Fills the slices, marks and starts from the other arrays.
int lay_out_chains(kiln_stream stream, int group, kiln_batch batch, kiln_sorted sorted);

// Leaves in each record an array of affine points: the segment's sum for each task.
int sum_segments(kiln_stream stream, int group, const Chains &chains, kiln_ptr points);

// Sums each task into its bucket or tile.
int sum_chains(kiln_stream stream, int group, kiln_batch batch, kiln_sorted sorted, kiln_ptr points,
               kiln_ptr buckets, bool resume);

} // namespace kiln
