// Exposes a warp's collective operations, so that one test holds the emulation and a card to the
// same answers.
#include "launch.cuh"

using namespace kiln;

namespace {

__global__ void probe_warp(uint32_t *results, const uint32_t *values, uint32_t count) {
  uint32_t i = thread_index(), all = __ballot_sync(~0u, i < count);
  if (i >= count)
    return;
  uint32_t value = values[i], *result = results + KILN_WARP_RESULTS * i;
  uint32_t odd = __ballot_sync(all, value % 2);
  result[0] = odd;
  result[1] = __any_sync(~0u, value == 0) + 2 * __all_sync(~0u, value < 7);
  result[2] = __match_any_sync(all, value);
  result[3] = __shfl_sync(all, value, 1, 4);
  result[4] = __shfl_up_sync(all, value, 3);
  result[5] = __shfl_down_sync(all, value, 1, 8);
  result[6] = __shfl_xor_sync(all, value, 5);
  // The two branches exchange apart.
  if (value % 2)
    result[7] = __shfl_sync(odd, i, __ffs(odd) - 1);
  else
    result[7] = __shfl_sync(all & ~odd, i, 31 - __clz(all & ~odd));
}

} // namespace

int kiln_warp_probe(kiln_stream stream, kiln_ptr results, kiln_ptr values, uint32_t count) {
  return launch(stream, cover(count, 64), probe_warp, as<uint32_t>(results), as<uint32_t>(values),
                count);
}
