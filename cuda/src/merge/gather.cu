// A copy of an MSM's scalars, which merging may change.
#include "launch.cuh"

using namespace kiln;

namespace {

// Two threads move a scalar, so that a warp's accesses fill whole sectors.
__global__ void gather(uint4 *dst, const uint4 *src, const SelectionWord *selection,
                       uint32_t count) {
  uint32_t i = thread_index() / 2, half = thread_index() % 2;
  if (i >= count || (selection && !selection[i / 32].has(i % 32)))
    return;
  dst[2 * (selection ? selection[i / 32].rank(i % 32) : i) + half] = src[2 * i + half];
}

} // namespace

int kiln_gather_scalars(kiln_stream stream, kiln_ptr dst, kiln_ptr src, kiln_ptr selection,
                        uint32_t count) {
  return launch(stream, cover(2ull * count, 256), gather, as<uint4>(dst), as<uint4>(src),
                as<SelectionWord>(selection), count);
}
