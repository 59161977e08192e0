// Keeps a running sum supplied with points.
#pragma once

#include "curve/running_sum.cuh"
#include "msm/batch.cuh"

namespace kiln {

// Adds the points of entries to a running sum. An entry is fetched two additions ahead, so that
// its point can be fetched one ahead. The entry is fetched into Sum::spare().
template <class Sum> class Feed {
  using Point = Affine<typename Sum::Field>;
  Sum &sum;
  const Point *points;
  uint32_t entry;

public:
  __device__ __forceinline__ Feed(Sum &sum, const Point *points) : sum(sum), points(points) {}

  // `second` is null if there is only one entry.
  __device__ __forceinline__ void start(const uint32_t *first, const uint32_t *second) {
    if (second)
      start_copy(&Sum::spare(), second);
    entry = *first;
    sum.expect(point());
    await_copies();
  }

  // Adds an entry. `more` says whether another follows, and `after` is the one after that,
  // or null.
  __device__ __forceinline__ void add(bool more, const uint32_t *after) {
    const Point *own = point();
    bool negate = entry & kNegate;
    if (more)
      entry = Sum::spare();
    if (after)
      start_copy(&Sum::spare(), after);
    sum.add(own, negate, more ? point() : nullptr);
    await_copies();
  }

private:
  __device__ __forceinline__ const Point *point() const { return points + (entry & ~kNegate); }
};

} // namespace kiln
