// Reduction modulo p on the INT8 tensor cores. For t = low + high * R, and the B bytes b[k] of low,
//
//   t / R = high + (the sum of b[k] * c[k])  modulo p,  where c[k] = 2^(8k) / R mod p.
//
// For a warp's 32 values that sum is a product of matrices of bytes: 32 x B by a constant B x B.
// It is below B * 255 * p, so one small multiple of p finishes the reduction. B is 4N: 48 or 32.
#pragma once

#include "field/wide.cuh"
#include "mma.cuh"

namespace kiln::KILN_CURVE {

// The constant matrix, as each lane's fragments of tiles of 8 columns. Column n of tile j holds
// byte N * (n / 2) + 2j + n % 2 of each c[k], so that a lane gets N adjacent bytes' sums.
struct ReductionMatrix {
  static constexpr int kTiles = Fp::N / 2, kDepth = Fp::N / 4, kWords = kTiles * kDepth;
  uint32_t words[kWords][32] = {};

  constexpr __host__ __device__ ReductionMatrix() {
    uint32_t c[Fp::N] = {1};
    for (int k = sizeof(Fp) - 1; k >= 0; k--) {
      divide_by_256(c);
      for (int byte = 0; byte < 4 * Fp::N; byte++) {
        int tile = byte % Fp::N / 2, column = byte / Fp::N * 2 + byte % 2;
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

// A thread's handle on the reduction, in a block of `Threads`. It holds 21 or 11 registers. All 32
// lanes of a warp must reduce together; warps are independent.
template <uint32_t Threads> class TensorField {
  using Matrix = ReductionMatrix;
  // A chunk is what one lane sums of a value: a quarter of its words, and an overflow.
  static constexpr int kChunkWords = Fp::N / 4;
  static_assert(kChunkWords == 2 || kChunkWords == 3, "a chunk must fit a piece");
  static_assert(sizeof(Fp) * 255 * 255 * 257 < 1 << 30, "a pair of sums must leave room to carry");
  static_assert(sizeof(Fp) * 255 / kCapacity + 1 < 0x1p12, "the quotient's estimate must hold");
  // The buffer has four pieces for each thread. The 32 extra bytes spread a scatter over all banks.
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
  // Each sum is below B * 255^2 < 2^21.6.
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
      if constexpr (Matrix::kDepth == 3)
        load_matrices<2>(rows[half] + 4, gather + 16 * half * kPieceBytes + 2 * kStride);
    }
    __syncwarp();
    add_byte_products<2, Matrix::kTiles, Matrix::kDepth>(sums[0][0], rows[0], matrix);
  }

  // This lane has the sums for the N bytes from N t on, of the value of lane g + 8 * row, with g
  // and t as in mma.cuh. They add up to that value's chunk t, whose overflow is below 2^14.
  __device__ __forceinline__ void scatter_chunk(const uint32_t (&tiles)[Matrix::kTiles][4],
                                                int row) const {
    uint32_t pairs[Matrix::kTiles], chunk[4] = {}; // pair j is below 2^30, and weighs 2^(16j)
#pragma unroll
    for (int j = 0; j < Matrix::kTiles; j++) {
      const uint32_t *sum = tiles[j] + row % 2 * 2;
      // As a rotation this becomes a LEA. As a shift it would take the multiplier.
      pairs[j] = sum[0] + __funnelshift_l(sum[1], sum[1], 8);
    }
    Chain chain;
    chunk[0] = chain.add(pairs[0], pairs[1] << 16);
#pragma unroll
    for (int i = 1; i < kChunkWords; i++)
      chunk[i] = chain.add(pairs[2 * i], __funnelshift_l(pairs[2 * i - 1], pairs[2 * i + 1], 16));
    chunk[kChunkWords] = chain.add(0, pairs[Matrix::kTiles - 1] >> 16);
    store_piece(scatter + 8 * row * kPieceBytes, chunk);
  }

  // Reduces high + (the sum of c[k] * R^(k/4)). The chunks lie in two accumulators without overlap,
  // and high's words fill their gaps. Those that meet a chunk and an overflow are added last.
  static __device__ __forceinline__ Fp finish(const uint32_t (&c)[4][4], const uint32_t *high) {
    uint32_t top =
        __funnelshift_l(c[3][kChunkWords - 1], c[3][kChunkWords], 20) + (high[Fp::N - 1] >> 12);
    uint32_t even[Fp::N], odd[Fp::N + 1] = {};
#pragma unroll
    for (int i = 0; i < Fp::N; i++) {
      int k = i / kChunkWords, word = i % kChunkWords;
      (k % 2 ? odd : even)[i] = c[k][word];
      (k % 2 ? even : odd)[i] = k > 0 && word == 0 ? c[k - 1][kChunkWords] : high[i];
    }
    Fp result = sum_less_multiple(even, odd, estimate_quotient(top));
    Chain chain;
#pragma unroll
    for (int i = kChunkWords; i < Fp::N; i++)
      result.w[i] = chain.add(result.w[i], i % kChunkWords ? 0 : high[i]);
    return result;
  }
};

} // namespace kiln::KILN_CURVE
