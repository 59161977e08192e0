// Scalars in the form that makes every signed digit a plain bit field.
#include "field/fr.cuh"
#include "msm/batch.cuh"

using namespace kiln;

namespace {

// s becomes v + bias, where v is whichever of s and s - r is nearer zero. A digit is then its
// window's field less half the window's range, with no carry from below. The sum is positive and
// fits the windows' n bits, which are at least those of r: with windows of four bits or more, the
// bias is between 2^(n-1) and 16/15 of that.
static_assert(FrParams::modulus(7) + 1.0 < 14.0 / 15 * (1ull << FrParams::bits % 32));
__global__ void prepare(uint32_t *dst, kiln_scalars scalars, kiln_scalar bias) {
  uint32_t i = thread_index(), place = i;
  bool wanted = i < scalars.count;
  if (wanted && scalars.selection) {
    SelectionWord word = as<SelectionWord>(scalars.selection)[i / 32];
    wanted = word.has(i % 32);
    place = word.rank(i % 32);
  }
  Fr value = Fr::zero();
  if (wanted) {
    value = as<Fr>(scalars.a)[i] * to_fr(scalars.a_scale);
    if (scalars.b)
      value = value + as<Fr>(scalars.b)[i] * to_fr(scalars.b_scale);
  }
  // When dst is scalars.a, the transposed writes overwrite other threads' inputs.
  __syncthreads();
  if (!wanted)
    return;
  if ((-value).below(value))
    value.subtract_words(Fr::from(Fr::modulus));
  value = Fr::add_words(value, to_fr(bias));
#pragma unroll
  for (uint32_t word = 0; word < 8; word++)
    dst[prepared_index(place, word)] = value.w[word];
}

} // namespace

int EntryPoints::msm_prepare(kiln_stream stream, kiln_ptr dst, kiln_scalars scalars,
                             kiln_scalar bias) {
  return launch(stream, cover(scalars.count, 128), prepare, as<uint32_t>(dst), scalars, bias);
}
