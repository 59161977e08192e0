// Exposes a warp's collective operations, so that one test holds the emulation and a card to the
// same answers.
#include "mma.cuh"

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
  // The two branches shuffle separately.
  if (value % 2)
    result[7] = __shfl_sync(odd, i, __ffs(odd) - 1);
  else
    result[7] = __shfl_sync(all & ~odd, i, 31 - __clz(all & ~odd));
}

// One warp. A row of A or a column of B is three pieces, and the columns follow the rows.
__global__ void probe_matrices(uint32_t *product, const uint4 *factors) {
  constexpr uint32_t kDepth = 3, kRows = 32, kColumns = 16, kRowBytes = kDepth * kPieceBytes;
  uint32_t lane = threadIdx.x;
  for (uint32_t i = lane; i < (kRows + kColumns) * kDepth; i += 32)
    dynamic_shared()[i] = factors[i];
  __syncwarp();

  SharedAddress row = shared_address(dynamic_shared()) + lane % 16 * kRowBytes;
  uint32_t a[2][2 * kDepth], b[2][kDepth], c[2][2][4];
  for (uint32_t m = 0; m < 2; m++) {
    load_matrices<4>(a[m], row + 16 * m * kRowBytes + lane / 16 * kPieceBytes);
    load_matrices<2>(a[m] + 4, row + 16 * m * kRowBytes + 2 * kPieceBytes);
  }
  for (uint32_t i = 0; i < kDepth; i++) {
    uint32_t both[2];
    load_matrices<2>(both, row + kRows * kRowBytes + i * kPieceBytes);
    b[0][i] = both[0];
    b[1][i] = both[1];
  }
  auto cell = [=](uint32_t i) -> uint32_t & {
    uint32_t m = i / 8, n = i / 4 % 2, h = i / 2 % 2, j = i % 2;
    return product[(16 * m + 8 * h + lane / 4) * kColumns + 8 * n + lane % 4 * 2 + j];
  };
  for (uint32_t i = 0; i < 16; i++)
    c[i / 8][i / 4 % 2][i % 4] = cell(i);
  add_byte_products<2, 2, kDepth>(c[0][0], a[0], b[0]);
  for (uint32_t i = 0; i < 16; i++)
    cell(i) = c[i / 8][i / 4 % 2][i % 4];
}

} // namespace

int kiln_warp_probe(kiln_stream stream, kiln_ptr results, kiln_ptr values, uint32_t count) {
  return launch(stream, cover(count, 64), probe_warp, as<uint32_t>(results), as<uint32_t>(values),
                count);
}

int kiln_matrix_probe(kiln_stream stream, kiln_ptr product, kiln_ptr factors) {
  return launch(stream, {1, 32, 48 * 48}, probe_matrices, as<uint32_t>(product),
                as<const uint4>(factors));
}
