// Products of matrices of unsigned bytes on the tensor cores. All 32 lanes must make each call
// together, and each holds a fragment of every matrix. With g = lane / 4 and t = lane % 4:
//
//   A, 16 x 16d   word 2i + h is row g + 8h, columns 16i + 4t to 16i + 4t + 3
//   B, 16d x 8    word i is column g, rows 16i + 4t to 16i + 4t + 3
//   C, 16 x 8     word 2h + j is row g + 8h, column 2t + j
#pragma once

#include "shared_memory.cuh"

#ifndef __CUDACC__
#include "tensor_cores.h"
#endif

namespace kiln {

#ifdef __CUDACC__
namespace ptx {

__device__ __forceinline__ void mma_16x8x16(uint32_t *c, const uint32_t *a, const uint32_t *b) {
#if __CUDA_ARCH__ >= 800
  asm volatile("mma.sync.aligned.m16n8k16.row.col.s32.u8.u8.s32 "
               "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
               : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
               : "r"(a[0]), "r"(a[1]), "r"(b[0]));
#else
#pragma unroll
  for (int h = 0; h < 2; h++)
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+r"(c[2 * h]), "+r"(c[2 * h + 1])
                 : "r"(a[h]), "r"(b[0]));
#endif
}

__device__ __forceinline__ void mma_16x8x32(uint32_t *c, const uint32_t *a, const uint32_t *b) {
#if __CUDA_ARCH__ >= 800
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
  mma_16x8x16(c, a, b);
  mma_16x8x16(c, a + 2, b + 1);
#endif
}

} // namespace ptx
#endif

// C[m][n] += A[m] * B[n], for each of M fragments of A and N of B, of depth d = D. The arrays are
// c[M][N][4], a[M][2D] and b[N][D]. The emulation switches lanes once a call, so ask for many
// tiles at a time.
template <int M, int N, int D>
__device__ __forceinline__ void add_byte_products(uint32_t *c, const uint32_t *a,
                                                  const uint32_t *b) {
#ifdef __CUDACC__
#pragma unroll
  for (int tile = 0; tile < M * N; tile++) {
    const uint32_t *rows = a + tile / N * 2 * D, *columns = b + tile % N * D;
#pragma unroll
    for (int i = 0; i + 1 < D; i += 2)
      ptx::mma_16x8x32(c + 4 * tile, rows + 2 * i, columns + i);
    if (D % 2)
      ptx::mma_16x8x16(c + 4 * tile, rows + 2 * (D - 1), columns + D - 1);
  }
#else
  emulate::add_byte_products<M, N, D>(c, a, b);
#endif
}

// ldmatrix, of 2 or 4 matrices of 8 rows of 16 bytes. Lane 8i + r gives the address of row r of
// matrix i, and each lane's words[i] becomes word t of that matrix's row g.
template <int Count>
__device__ __forceinline__ void load_matrices(uint32_t *words, SharedAddress row) {
  static_assert(Count == 2 || Count == 4);
#ifdef __CUDACC__
  if constexpr (Count == 4)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(row)
                 : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "r"(row)
                 : "memory");
#else
  emulate::load_matrices(words, shared_pointer<uint32_t>(row), Count);
#endif
}

} // namespace kiln
