// The NTT's tables; kiln_cuda.h has their layout.
//
// z(k) is the square of twiddle k, which is twiddle k / 2 for an even k. Both are multiplicative on
// numbers with no bit in common.
#pragma once

#include "field/fr.cuh"
#include "launch.cuh"

namespace kiln::KILN_CURVE {

// The low level again, in the form that multiplies faster.
__device__ inline FrFactor *low_factors(const kiln_twiddles &twiddles) {
  Fr *end = as<Fr>(twiddles.table) + (1u << twiddles.low_bits) + (1u << twiddles.high_bits);
  return reinterpret_cast<FrFactor *>(end);
}

__host__ __device__ inline uint32_t table_bits(const kiln_twiddles &twiddles) {
  return twiddles.low_bits + twiddles.high_bits;
}

__device__ inline Fr twiddle_of(const kiln_twiddles &twiddles, uint32_t node) {
  const Fr *table = as<Fr>(twiddles.table);
  uint32_t low_count = 1u << twiddles.low_bits;
  Fr low = table[node & (low_count - 1)];
  return node < low_count ? low : low * table[low_count + (node >> twiddles.low_bits)];
}

// A node's twiddle is this power of the table's root, whose order is 2^(table_bits + 1).
__device__ inline uint32_t exponent_of(const kiln_twiddles &twiddles, uint32_t node) {
  return reverse_bits(node, table_bits(twiddles));
}

// The exponent may be negative, or exceed the root's order.
__device__ inline Fr power_of_root(const kiln_twiddles &twiddles, uint32_t exponent) {
  Fr power = twiddle_of(twiddles, reverse_bits(exponent, table_bits(twiddles)));
  return exponent >> table_bits(twiddles) & 1 ? -power : power;
}

// One part of the FrFactor of that power, in one product.
__device__ inline Fr part_of_power(const kiln_twiddles &twiddles, uint32_t exponent,
                                   uint32_t part) {
  uint32_t node = reverse_bits(exponent, table_bits(twiddles)), low_count = 1u << twiddles.low_bits;
  Fr high = as<Fr>(twiddles.table)[low_count + (node >> twiddles.low_bits)];
  if (exponent >> table_bits(twiddles) & 1)
    high = -high;
  return low_factors(twiddles)[node & (low_count - 1)].parts[part] * high;
}

// A node H's twist is the FrFactors of z(8H)^j, for j from 1 to 7. They lie in pieces of 16 bytes,
// beside those of the other nodes that a warp needs at once.
struct Twist {
  static constexpr uint32_t kNodes = KILN_TWISTS_TOGETHER, kPieces = sizeof(FrFactor) / 16;
  static constexpr uint32_t kFactorPitch = kPieces * kNodes;

  uint4 *first; // of the factor of power 1

  // After the last node's comes the twist of z(4) in place of z(8H), which undoes node 0's.
  static __device__ __forceinline__ Twist at(const kiln_twiddles &twiddles, uint32_t node) {
    auto *all = reinterpret_cast<uint4 *>(low_factors(twiddles) + (1u << twiddles.low_bits));
    return {all + node / kNodes * (7 * kFactorPitch) + node % kNodes};
  }

  // The twist of 1 / (z(8H) z(7)). That is z(8M), where M is H with all bits below its highest
  // inverted. So one table serves both directions.
  static __device__ __forceinline__ Twist undoing(const kiln_twiddles &twiddles, uint32_t node) {
    return at(twiddles, node ? node ^ (0x7fffffffu >> __clz(node)) : 1u << twiddles.twist_bits);
  }

  __device__ __forceinline__ FrFactor factor(int power) const {
    FrFactor factor;
#pragma unroll
    for (int i = 0; i < kPieces; i++) {
      uint4 piece = first[(power - 1) * int(kFactorPitch) + i * int(kNodes)];
      uint32_t *w = factor.parts[i / 2].w + i % 2 * 4;
      w[0] = piece.x, w[1] = piece.y, w[2] = piece.z, w[3] = piece.w;
    }
    return factor;
  }

  __device__ __forceinline__ void set_part(int power, int part, const Fr &x) const {
    uint4 *pieces = first + (power - 1) * int(kFactorPitch) + 2 * part * int(kNodes);
    pieces[0] = {x.w[0], x.w[1], x.w[2], x.w[3]};
    pieces[kNodes] = {x.w[4], x.w[5], x.w[6], x.w[7]};
  }
};

// The forward transform of a polynomial's values holds, at the bit-reversal of k, its
// coefficient of x^(n-k). This is that exponent, modulo n.
__device__ inline uint32_t exponent_at(uint32_t index, uint32_t log_size) {
  return (0 - reverse_bits(index, log_size)) & ((1u << log_size) - 1);
}

} // namespace kiln::KILN_CURVE
