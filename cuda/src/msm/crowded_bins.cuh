// The second sort, for the bins that skewed scalars leave too large for a block. All the card's
// warps share their runs, and the counters are the buckets' ends in global memory. Those start as
// zeros, then hold the buckets' lengths, then their beginnings, and at last their ends.
#pragma once

#include "block_scan.cuh"
#include "msm/slabs.cuh"
#include "msm/tasks.cuh"

namespace kiln {

constexpr uint32_t kCrowdedThreads = 256;

// Increments a counter for which most of the warp may be competing, and returns its old value. All
// the warp calls it, and a lane that is not `wanted` gets no use of it.
__device__ __forceinline__ uint32_t claim_together(uint32_t *counts, uint32_t index, bool wanted) {
  uint32_t peers = __match_any_sync(~0u, wanted ? index : ~0u), first = 0;
  uint32_t rank = __popc(peers & ((1u << threadIdx.x % kWarpSize) - 1));
  if (rank == 0 && wanted)
    first = atomicAdd(counts + index, __popc(peers));
  return __shfl_sync(~0u, first, __ffs(peers) - 1) + rank;
}

// Counts the items, or with Place writes their entries. A run has a team of as many warps as there
// are to spare.
template <bool Place>
__global__ __launch_bounds__(kCrowdedThreads) void visit_crowded(Slabs slabs, Tasks tasks) {
  constexpr uint32_t kTogether = 4, kStep = kTogether * kWarpSize;
  uint32_t runs = tasks.order->crowded_bins * slabs.count, lane = threadIdx.x % kWarpSize;
  uint32_t warps = gridDim.x * (kCrowdedThreads / kWarpSize), team = max(1u, warps / max(1u, runs));
  for (uint32_t unit = thread_index() / kWarpSize; unit < runs * team; unit += warps) {
    uint32_t slab = unit / team % slabs.count;
    Bin bin(slabs, slabs.crowded[unit / team / slabs.count].number);
    uint32_t *counts = bin.ends(tasks.begins), end = bin.run_ends[slab];
    uint32_t first = bin.run_begin(slab) + unit % team * kStep;
    for (; first < end; first += team * kStep) {
      uint32_t items[kTogether];
#pragma unroll
      for (uint32_t k = 0; k < kTogether; k++)
        items[k] = bin.items[slab * slabs.size() + min(first + k * kWarpSize + lane, end - 1)];
#pragma unroll
      for (uint32_t k = 0; k < kTogether; k++) {
        if (first + k * kWarpSize >= end)
          break;
        bool exists = first + k * kWarpSize + lane < end;
        uint32_t at = claim_together(counts, bin.bucket_of(items[k]), exists);
        if (Place && exists)
          tasks.entries[at] = bin.entry_of(items[k], slab * slabs.size());
      }
    }
  }
}

static __global__ __launch_bounds__(kCrowdedThreads) void scan_crowded(Slabs slabs, Tasks tasks) {
  for (uint32_t i = blockIdx.x; i < tasks.order->crowded_bins; i += gridDim.x) {
    Bin bin(slabs, slabs.crowded[i].number);
    scan_counts<kCrowdedThreads>(bin.ends(tasks.begins), bin.buckets, slabs.crowded[i].start);
  }
}

// Uniform scalars crowd no bin, so a small grid keeps these launches cheap.
inline int sort_crowded_bins(kiln_stream stream, const Slabs &slabs, const Tasks &tasks) {
  Grid grid{std::min<uint32_t>(slabs.most_crowded * 8, 6 * stream.multiprocessors),
            kCrowdedThreads};
  KILN_TRY(launch(stream, grid, visit_crowded<false>, slabs, tasks));
  KILN_TRY(launch(stream, grid, scan_crowded, slabs, tasks));
  return launch(stream, grid, visit_crowded<true>, slabs, tasks);
}

} // namespace kiln
