// CPU versions of mma.sync and ldmatrix. cuda/src/mma.cuh gives their layouts.
#pragma once

#include "cuda_runtime.h"

namespace emulate {

// Waits for all 32 lanes, and then has the first call run(operands of each lane) while the others
// still wait.
template <class Operands, class Run> void as_whole_warp(const Operands &own, Run run) {
  Exchange all = exchange(~0u, bits_of(&own));
  if (all.lanes != ~0u)
    fail("a matrix instruction needs all 32 lanes");
  if (lane() == 0)
    run(reinterpret_cast<const Operands *const *>(all.values));
}

struct MatrixOperands {
  uint32_t *result;
  const uint32_t *a, *b;
};

// Widens a word's bytes. The compiler vectorises sums of products of 16-bit numbers.
inline void spread_bytes(int16_t *to, uint32_t word) {
  uint64_t halves = (word | uint64_t(word) << 16) & 0x0000ffff0000ffff;
  uint64_t bytes = (halves | halves << 8) & 0x00ff00ff00ff00ff;
  std::memcpy(to, &bytes, sizeof bytes);
}

template <int M, int N, int D>
__attribute__((noinline)) void multiply_fragments(const MatrixOperands *const *lanes) {
  int16_t rows[16 * M][16 * D], columns[8 * N][16 * D];
  for (uint32_t lane = 0; lane < kWarpSize; lane++) {
    uint32_t g = lane / 4, t = lane % 4;
    for (int i = 0; i < D; i++) {
      for (int half = 0; half < 2 * M; half++)
        spread_bytes(&rows[8 * half + g][16 * i + 4 * t],
                     lanes[lane]->a[half / 2 * 2 * D + 2 * i + half % 2]);
      for (int n = 0; n < N; n++)
        spread_bytes(&columns[8 * n + g][16 * i + 4 * t], lanes[lane]->b[n * D + i]);
    }
  }
  for (uint32_t lane = 0; lane < kWarpSize; lane++) {
    for (int tile = 0; tile < M * N; tile++) {
#pragma GCC unroll 4
      for (int word = 0; word < 4; word++) {
        const int16_t *row = rows[tile / N * 16 + word / 2 * 8 + lane / 4];
        const int16_t *column = columns[tile % N * 8 + lane % 4 * 2 + word % 2];
        int32_t sum = 0;
#pragma GCC unroll 4
        for (int k = 0; k < 16 * D; k++)
          sum += row[k] * column[k];
        lanes[lane]->result[4 * tile + word] += sum;
      }
    }
  }
}

template <int M, int N, int D>
void add_byte_products(uint32_t *c, const uint32_t *a, const uint32_t *b) {
  as_whole_warp(MatrixOperands{c, a, b}, multiply_fragments<M, N, D>);
}

inline void load_matrices(uint32_t *words, const uint32_t *row, int count) {
  as_whole_warp(MatrixOperands{words, row, nullptr}, [=](const MatrixOperands *const *lanes) {
    for (int i = 0; i < 8 * count; i++) {
      if (bits_of(lanes[i]->a) % 16)
        fail("a row of ldmatrix is not aligned to 16 bytes");
      for (int t = 0; t < 4; t++)
        lanes[i % 8 * 4 + t]->result[i / 8] = lanes[i]->a[t];
    }
  });
}

} // namespace emulate
