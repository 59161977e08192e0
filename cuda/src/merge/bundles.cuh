// Reading the lists of bundles; kiln_cuda.h has their layout.
#pragma once

#include "launch.cuh"

namespace kiln {

// Both counts grow in one atomic addition, so bundles and their members are in the same order.
struct alignas(8) Tally {
  uint32_t members, bundles;
};

// Only the card knows how many bundles a range has, so blocks take them in strides. A value of 17
// scalars has a bundle of one, and still no more bundles than half its scalars.
inline Grid bundle_grid(kiln_stream stream, const kiln_bundles &lists, uint32_t threads) {
  uint32_t most = 4096 * stream.multiprocessors;
  return cover(std::min({lists.count / 2, lists.most_bundles, most}), threads);
}

// Calls visit(number, whether it exists) in all the block's threads, for the range's bundles.
template <class Visit>
__device__ __forceinline__ void visit_bundles(const kiln_bundles &lists, Visit visit) {
  const Tally *tallies = as<Tally>(lists.tallies);
  uint32_t end = min(tallies[1].bundles, lists.most_bundles);
#pragma unroll 1
  for (uint32_t first = tallies[0].bundles + blockIdx.x * blockDim.x; first < end;
       first += gridDim.x * blockDim.x)
    visit(first + threadIdx.x, first + threadIdx.x < end);
}

// It is empty if the list of members had no room for it.
struct Bundle {
  uint32_t size = 0;
  const uint32_t *members = nullptr;

  __device__ Bundle(const kiln_bundles &lists, uint32_t number, bool exists) {
    const uint32_t *ends = as<uint32_t>(lists.ends);
    if (!exists || ends[number] > lists.most_members)
      return;
    uint32_t begin = number ? ends[number - 1] : 0;
    size = ends[number] - begin, members = as<uint32_t>(lists.members) + begin;
  }
};

} // namespace kiln
