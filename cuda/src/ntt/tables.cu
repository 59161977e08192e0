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

__global__ void swap_reversed(Fr *values, uint32_t log_size, kiln_scalar scale) {
  uint32_t i = thread_index(), j = reverse_bits(i, log_size);
  if (i > j)
    return;
  Fr a = values[i] * to_fr(scale), b = values[j] * to_fr(scale);
  values[i] = b;
  values[j] = a;
}

} // namespace

int EntryPoints::ntt_twiddles(kiln_stream stream, kiln_twiddles twiddles, kiln_scalar root) {
  uint32_t count = (1u << twiddles.low_bits) + (1u << twiddles.high_bits);
  return launch(stream, cover(count, 128), fill_twiddles, twiddles, root);
}

int EntryPoints::bit_reverse(kiln_stream stream, kiln_ptr values, uint32_t log_size,
                             kiln_scalar scale) {
  return launch(stream, cover(1u << log_size, 128), swap_reversed, as<Fr>(values), log_size, scale);
}
