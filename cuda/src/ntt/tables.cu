// Twiddle tables, and the permutation to and from the transforms' order.
#include "ntt/twiddles.cuh"

using namespace kiln;

namespace {

__global__ void fill_twiddles(kiln_twiddles twiddles, kiln_scalar top_root) {
  uint32_t i = thread_index(), low_count = 1u << twiddles.low_bits;
  if (i >= low_count + (1u << twiddles.high_bits))
    return;
  uint32_t node = i < low_count ? i : (i - low_count) << twiddles.low_bits;
  Fr product = Fr::one(), root = to_fr(top_root);
  for (int bit = twiddles.low_bits + twiddles.high_bits - 1; bit >= 0; bit--) {
    if (node >> bit & 1)
      product = product * root;
    root = root.squared();
  }
  as<Fr>(twiddles.table)[i] = product;
  if (i < low_count)
    low_factors(twiddles)[i] = FrFactor::of(product);
}

// A thread makes one factor.
__global__ void fill_twists(kiln_twiddles twiddles) {
  uint32_t node = thread_index() / 8, power = thread_index() % 8, count = 1u << twiddles.twist_bits;
  if (node > count || power == 0)
    return;
  uint32_t exponent = power * exponent_of(twiddles, node < count ? 4 * node : 2);
  FrFactor factor = FrFactor::of(power_of_root(twiddles, exponent));
#pragma unroll
  for (int part = 0; part < FrFactor::kParts; part++)
    Twist::at(twiddles, node).set_part(power, part, factor.parts[part]);
}

// A block's indexes differ in their lowest and their highest bits. So do their reversals, and both
// lie in runs of adjacent values.
constexpr uint32_t kRunBits = 4;

__global__ void swap_reversed(Fr *values, uint32_t log_size, uint32_t run_bits, kiln_scalar scale) {
  uint32_t middle = blockIdx.x, other_middle = reverse_bits(middle, log_size - 2 * run_bits);
  uint32_t high = threadIdx.x >> run_bits, low = threadIdx.x - (high << run_bits);
  uint32_t i = high << (log_size - run_bits) | middle << run_bits | low;
  uint32_t j = reverse_bits(i, log_size);
  if (middle == other_middle ? i > j : middle > other_middle)
    return;
  Fr a = values[i] * to_fr(scale), b = values[j] * to_fr(scale);
  values[i] = b;
  values[j] = a;
}

} // namespace

int EntryPoints::ntt_twiddles(kiln_stream stream, kiln_twiddles twiddles, kiln_scalar root) {
  uint32_t count = (1u << twiddles.low_bits) + (1u << twiddles.high_bits);
  KILN_TRY(launch(stream, cover(count, 128), fill_twiddles, twiddles, root));
  return launch(stream, cover(8 + (8 << twiddles.twist_bits), 128), fill_twists, twiddles);
}

int EntryPoints::bit_reverse(kiln_stream stream, kiln_ptr values, uint32_t log_size,
                             kiln_scalar scale) {
  uint32_t run_bits = std::min(kRunBits, log_size / 2);
  return launch(stream, cover(1u << log_size, 1u << 2 * run_bits), swap_reversed, as<Fr>(values),
                log_size, run_bits, scale);
}
