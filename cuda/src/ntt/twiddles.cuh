// Reading a twiddle table; kiln_cuda.h has its layout.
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

__device__ inline Fr power_of_root(const kiln_twiddles &twiddles, uint32_t exponent) {
  Fr power = twiddle_of(twiddles, reverse_bits(exponent, table_bits(twiddles)));
  return exponent >> table_bits(twiddles) & 1 ? -power : power;
}

// The forward transform of a polynomial's values holds, at the bit-reversal of k, its
// coefficient of x^(n-k). This is that exponent, modulo n.
__device__ inline uint32_t exponent_at(uint32_t index, uint32_t log_size) {
  return (0 - reverse_bits(index, log_size)) & ((1u << log_size) - 1);
}

} // namespace kiln::KILN_CURVE
