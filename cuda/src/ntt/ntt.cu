// The NTT as repeated splitting of a modulus. Node k of the tree is x^m - t[k]^2, where
// t[k] is twiddle k, and its children 2k and 2k+1 are x^(m/2) -+ t[k]. Node 0 is x^n - 1
// and node 1 is x^n + 1, so the coset costs next to nothing.
//
// A level is the n/2 butterflies of one index bit, and a pass is one kernel launch of several.
#include "ntt/word_pass.cuh"

using namespace kiln;

namespace {

// One level, of a transform smaller than a tile, or left over at the top of a larger one.
template <Direction D> __global__ void run_level(Pass pass) {
  uint32_t i = thread_index(), bit = pass.first_bit, half = 1u << bit;
  uint32_t index = (i >> bit) << (bit + 1) | (i & (half - 1));
  uint32_t exponent = exponent_of(pass.twiddles, (pass.root_node | index) >> (bit + 1));
  Fr twiddle = power_of_root(pass.twiddles, D == kForward ? exponent : -exponent);
  Fr x = pass.values[index], y = pass.values[index + half];
  if (D == kForward)
    y = twiddle * y;
  butterfly(x, y);
  pass.values[index] = x, pass.values[index + half] = D == kForward ? y : twiddle * y;
}

__global__ void multiply_by_factors(Fr *values, const Fr *factors, uint32_t count) {
  if (uint32_t i = thread_index(); i < count)
    values[i] = values[i] * factors[i];
}

template <Direction D> int launch_level(kiln_stream stream, Pass pass) {
  uint32_t butterflies = 1u << (pass.log_size - 1);
  return launch(stream, cover(butterflies, std::min(butterflies, 256u)), run_level<D>, pass);
}

template <Direction D> int run_small(kiln_stream stream, Pass pass) {
  if (pass.factors)
    KILN_TRY(EntryPoints::multiply(stream, address_of(pass.values), address_of(pass.factors),
                                   1u << pass.log_size));
  for (uint32_t level = 0; level < pass.log_size; level++) {
    pass.first_bit = D == kForward ? pass.log_size - 1 - level : level;
    KILN_TRY(launch_level<D>(stream, pass));
  }
  return cudaSuccess;
}

// Whether the pass above the adjacent one is twisted. At node 0 alone, its factors would be 1.
bool has_twisted_pass(const Pass &pass) {
  return pass.log_size > kLowLevels || (pass.log_size == kLowLevels && pass.root_node);
}

// Whether the tables have the twists of all nodes whose rounds begin at this bit of the index.
bool has_twists(const Pass &pass, uint32_t bit) {
  uint32_t index_bits = pass.log_size;
  while (pass.root_node >> index_bits)
    index_bits++;
  if (bit == 0 && has_twisted_pass(pass))
    index_bits = kLowLevels;
  return index_bits <= pass.twiddles.twist_bits + bit + kRoundLevels;
}

// The levels of the index bits from first_bit up, which is a multiple of nine. The top pass takes
// what the others leave.
template <Direction D> int run_above(kiln_stream stream, Pass pass, uint32_t first_bit) {
  if (!has_twists(pass, first_bit))
    return cudaErrorInvalidValue;
  uint32_t count = ceil_div(pass.log_size - first_bit, kPassLevels);
  for (uint32_t i = 0; i < count; i++) {
    pass.first_bit = first_bit + kPassLevels * (D == kForward ? count - 1 - i : i);
    pass.levels = std::min(kPassLevels, pass.log_size - pass.first_bit);
    bool twisted = pass.first_bit == kPassLevels && has_twisted_pass(pass);
    auto launcher = pass.levels == 1 ? launch_level<D>
                    : twisted        ? launch_word_pass<kTwisted, D>
                                     : launch_word_pass<kStrided, D>;
    KILN_TRY(launcher(stream, pass));
  }
  return cudaSuccess;
}

template <Direction D> int run_tiled(kiln_stream stream, const Pass &pass) {
  if (!has_twists(pass, 0))
    return cudaErrorInvalidValue;
  Pass adjacent = pass;
  adjacent.first_bit = 0, adjacent.levels = kPassLevels;
  if (has_twisted_pass(pass))
    adjacent.root_node = 0;
  if (D != kInverse)
    KILN_TRY(run_above<kForward>(stream, pass, kPassLevels));
  KILN_TRY((launch_word_pass<kAdjacent, D>(stream, adjacent)));
  return D != kForward ? run_above<kInverse>(stream, pass, kPassLevels) : cudaSuccess;
}

template <Direction D> int run(kiln_stream stream, const Pass &pass, uint32_t first_bit) {
  if (first_bit)
    return run_above<D>(stream, pass, first_bit);
  return pass.log_size < kTileBits ? run_small<D>(stream, pass) : run_tiled<D>(stream, pass);
}

} // namespace

int EntryPoints::ntt(kiln_stream stream, kiln_ptr values, uint32_t log_size, uint32_t first_bit,
                     int inverse, int coset, kiln_twiddles twiddles, kiln_ptr factors) {
  if (log_size > table_bits(twiddles) || (factors && (!inverse || first_bit)) ||
      first_bit % kPassLevels || first_bit == kPassLevels || first_bit > log_size)
    return cudaErrorInvalidValue;
  Pass pass{as<Fr>(values), as<Fr>(factors), twiddles, log_size, coset ? 1u << log_size : 0};
  return (inverse ? run<kInverse> : run<kForward>)(stream, pass, first_bit);
}

int EntryPoints::multiply(kiln_stream stream, kiln_ptr values, kiln_ptr factors, uint32_t count) {
  return launch(stream, cover(count, 256), multiply_by_factors, as<Fr>(values), as<Fr>(factors),
                count);
}

#if KILN_FILECOIN_CURVE

namespace {

__global__ void multiply_by_exponents(Fr *values, uint32_t first_index, uint32_t log_whole) {
  values[threadIdx.x] =
      values[threadIdx.x].times(exponent_at(first_index + threadIdx.x, log_whole));
}

} // namespace

// The adjacent passes of both transforms are one kernel, which saves a trip through global memory.
int kiln_differentiate(kiln_stream stream, kiln_ptr values, uint32_t log_size, uint32_t log_parts,
                       uint32_t node, kiln_twiddles twiddles) {
  KILN_TRY(require_bls12_381(stream));
  if (log_size + log_parts > table_bits(twiddles) || node >> log_parts)
    return cudaErrorInvalidValue;
  Pass pass{as<Fr>(values), nullptr, twiddles, log_size, node << log_size};
  pass.first_index = pass.root_node, pass.log_whole = log_size + log_parts;
  if (log_size >= kTileBits)
    return run_tiled<kThereAndBack>(stream, pass);
  KILN_TRY(run_small<kForward>(stream, pass));
  KILN_TRY(launch(stream, {1, 1u << log_size}, multiply_by_exponents, pass.values, pass.first_index,
                  pass.log_whole));
  return run_small<kInverse>(stream, pass);
}

#endif
