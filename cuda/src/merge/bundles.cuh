// Reading the lists of bundles; kiln_cuda.h has their layout.
#pragma once

#include "launch.cuh"

namespace kiln {

// Both counts grow in one atomic addition, so bundles and their members are in the same order.
struct alignas(8) Tally {
  uint32_t members, bundles;
};

// A grid with a thread for each bundle that a range of scalars can have. A value of 17 scalars has
// a bundle of one, and still no more bundles than half its scalars.
inline Grid bundle_grid(const kiln_bundles &lists, uint32_t threads) {
  return cover(std::min(lists.count / 2, lists.most_bundles), threads);
}

// The bundle that so many others of the range come before. It is empty if there is none, or if the
// lists had no room for it.
struct Bundle {
  uint32_t number, size = 0;
  const uint32_t *members = nullptr;

  __device__ Bundle(const kiln_bundles &lists, uint32_t place) {
    const Tally *tallies = as<Tally>(lists.tallies);
    const uint32_t *ends = as<uint32_t>(lists.ends);
    number = tallies[0].bundles + place;
    if (number >= min(tallies[1].bundles, lists.most_bundles) || ends[number] > lists.most_members)
      return;
    uint32_t begin = number ? ends[number - 1] : 0;
    size = ends[number] - begin, members = as<uint32_t>(lists.members) + begin;
  }
};

} // namespace kiln
