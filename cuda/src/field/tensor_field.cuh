// Reduction modulo p on the INT8 tensor cores. For t = low + high * R, and the 48 bytes b[k] of
// low,
//
//   t / R = high + (the sum of b[k] * c[k])  modulo p,  where c[k] = 2^(8k) / R mod p.
//
// For a warp's 32 values that sum is a product of matrices of bytes: 32 x 48 by a constant 48 x 48.
// It is below 48 * 255 * p, so one small multiple of p finishes the reduction.
#pragma once

#include "field/wide.cuh"
#include "mma.cuh"

namespace kiln {

// The constant matrix, as each lane's fragments of 6 tiles of 8 columns. Column n of tile j holds
// byte 12 * (n / 2) + 2j + n % 2 of each c[k], so that a lane gets 12 adjacent bytes' sums.
struct ReductionMatrix {
  static constexpr int kTiles = 6, kDepth = 3, kWords = kTiles * kDepth;
  uint32_t words[kWords][32] = {};

  constexpr __host__ __device__ ReductionMatrix() {
    uint32_t c[Fp::N] = {1};
    for (int k = 47; k >= 0; k--) {
      divide_by_256(c);
      for (int byte = 0; byte < 48; byte++) {
        int tile = byte % 12 / 2, column = byte / 12 * 2 + byte % 2;
        uint32_t value = c[byte / 4] >> byte % 4 * 8 & 0xff;
        words[tile * kDepth + k / 16][4 * column + k % 16 / 4] |= value << k % 4 * 8;
      }
    }
  }

private:
  // Montgomery's step for one byte. It keeps c below p.
  static constexpr __host__ __device__ void divide_by_256(uint32_t *c) {
    uint64_t multiple = c[0] * FpParams::negated_inverse & 0xff, carry = 0;
    for (int i = 0; i < Fp::N; i++) {
      carry += c[i] + multiple * FpParams::modulus(i);
      if (i > 0)
        c[i - 1] |= uint32_t(carry) << 24;
      c[i] = uint32_t(carry) >> 8;
      carry >>= 32;
    }
    c[Fp::N - 1] |= uint32_t(carry) << 24;
  }
};

static __device__ constexpr ReductionMatrix kReductionMatrix;

// A thread's handle on the reduction, in a block of `Threads`. It holds 21 registers. All 32 lanes
// of a warp must reduce together; warps are independent.
template <uint32_t Threads> class TensorField {
  using Matrix = ReductionMatrix;
  // The buffer has four pieces for each thread. The 32 bytes more spread a scatter over all banks.
  static constexpr uint32_t kStride = Threads * kPieceBytes + 32;

  SharedAddress own, gather, scatter;
  uint32_t matrix[Matrix::kWords];

public:
  // The block's buffer in shared memory. It needs no preparation, and holds nothing between calls.
  static constexpr uint32_t kSharedBytes = 4 * kStride - 32;

  __device__ __forceinline__ explicit TensorField(SharedAddress buffer) {
    uint32_t lane = threadIdx.x % 32;
    SharedAddress warp = buffer + (threadIdx.x - lane) * kPieceBytes;
    own = kept(warp + lane * kPieceBytes);
    gather = kept(warp + lane / 16 * kStride + lane % 16 * kPieceBytes);
    scatter = kept(warp + lane % 4 * kStride + lane / 4 * kPieceBytes);
#pragma unroll
    for (int i = 0; i < Matrix::kWords; i++)
      matrix[i] = kept(kReductionMatrix.words[i][lane]);
  }

  // t / R modulo p, in [0, 1.0001p), for any t. So whatever add_high() added is reduced for free.
  KILN_HOT Fp reduce(const Wide &t) const {
    uint32_t sums[2][Matrix::kTiles][4] = {}, chunks[4][4];
    multiply_low_half(sums, t);
#pragma unroll
    for (int row = 0; row < 4; row++)
      scatter_chunk(sums[row / 2], row);
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 4; i++)
      load_piece(chunks[i], own + i * kStride);
    return finish(chunks, t.w + Fp::N);
  }

  // WordField's is cheaper and looser. This one has nothing to leave out.
  __device__ __forceinline__ Fp reduce_loosely(const Wide &t) const { return reduce(t); }

  // With the bounds of wide_product and wide_square.
  __device__ __forceinline__ Fp product(const Fp &a, const Fp &b) const {
    return reduce(wide_product(a, b));
  }
  __device__ __forceinline__ Fp square(const Fp &a) const { return reduce(wide_square(a)); }

private:
  // Each sum is below 48 * 255^2 < 2^21.6.
  __device__ __forceinline__ void multiply_low_half(uint32_t (&sums)[2][Matrix::kTiles][4],
                                                    const Wide &t) const {
    uint32_t rows[2][2 * Matrix::kDepth];
#pragma unroll
    for (int i = 0; i < Matrix::kDepth; i++)
      store_piece(own + i * kStride, t.w + 4 * i);
    __syncwarp();
#pragma unroll
    for (int half = 0; half < 2; half++) {
      load_matrices<4>(rows[half], gather + 16 * half * kPieceBytes);
      load_matrices<2>(rows[half] + 4, gather + 16 * half * kPieceBytes + 2 * kStride);
    }
    __syncwarp();
    add_byte_products<2, Matrix::kTiles, Matrix::kDepth>(sums[0][0], rows[0], matrix);
  }

  // This lane has the sums for bytes 12t to 12t + 11 of the value of lane g + 8 * row, with g and t
  // as in mma.cuh. They add up to that value's chunk t: three words, and a fourth below 2^14.
  __device__ __forceinline__ void scatter_chunk(const uint32_t (&tiles)[Matrix::kTiles][4],
                                                int row) const {
    uint32_t pairs[Matrix::kTiles], chunk[4]; // pair j is below 2^30, and weighs 2^(16j)
#pragma unroll
    for (int j = 0; j < Matrix::kTiles; j++) {
      const uint32_t *sum = tiles[j] + row % 2 * 2;
      // As a rotation this becomes a LEA. As a shift it would take the multiplier.
      pairs[j] = sum[0] + __funnelshift_l(sum[1], sum[1], 8);
    }
    Chain chain;
    chunk[0] = chain.add(pairs[0], pairs[1] << 16);
    chunk[1] = chain.add(pairs[2], __funnelshift_l(pairs[1], pairs[3], 16));
    chunk[2] = chain.add(pairs[4], __funnelshift_l(pairs[3], pairs[5], 16));
    chunk[3] = chain.add(0, pairs[5] >> 16);
    store_piece(scatter + 8 * row * kPieceBytes, chunk);
  }

  // Reduces high + (the sum of c[i] * 2^(96i)), which is below 2^394.3. The chunks lie in two
  // accumulators without overlap, and nine of high's words fill their gaps.
  static __device__ __forceinline__ Fp finish(const uint32_t (&c)[4][4], const uint32_t *high) {
    uint32_t top = __funnelshift_l(c[3][2], c[3][3], 20) + (high[11] >> 12);
    uint32_t even[] = {c[0][0], c[0][1], c[0][2], c[0][3], high[4],  high[5],
                       c[2][0], c[2][1], c[2][2], c[2][3], high[10], high[11]};
    uint32_t odd[] = {high[0], high[1], high[2], c[1][0], c[1][1], c[1][2], c[1][3],
                      high[7], high[8], c[3][0], c[3][1], c[3][2], 0};
    Fp result = sum_less_multiple(even, odd, estimate_quotient(top));
    Chain chain;
#pragma unroll
    for (int i = 3; i < Fp::N; i++)
      result.w[i] = chain.add(result.w[i], i % 3 ? 0 : high[i]);
    return result;
  }
};

} // namespace kiln
