// Scalars in the form that makes every signed digit a plain bit field.
#include "field/fr.cuh"
#include "msm/batch.cuh"

using namespace kiln;

namespace {

// s becomes v + bias, where v is whichever of s and s - r is nearer zero. A digit is then its
// window's field less half the window's range, with no carry from below. The sum is positive and
// fits 255 bits: r/2 is 0.91 * 2^254, and with windows of four bits or more the bias is between
// 2^254 and 1.07 * 2^254.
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

// One thread to an item. Digits are skewed, as many bits are equal in all the subsets. So the
// window's spare high bits take a hash of the member's index, which spreads each digit over
// 2^spare buckets in different bins of the sort.
__global__ void subset_digits(uint32_t *dst, kiln_subsets in, uint32_t bits) {
  if (thread_index() / 32 >= in.words)
    return;
  uint32_t word = in.first_word + thread_index() / 32, bit = thread_index() % 32;
  SelectionWord members = as<SelectionWord>(in.selection)[word];
  uint32_t index = members.rank(bit) - in.first;
  // The first and last words may hold members beyond the range.
  if (!members.has(bit) || index >= in.count)
    return;
  uint32_t digit = 0;
  for (uint32_t subset = 0; subset < in.subsets; subset++)
    digit |= (as<uint32_t>(in.bitmaps)[subset * in.stride + word] >> bit & 1) << subset;
  uint32_t spare = bits - 1 - in.subsets;
  uint32_t hash = uint64_t(index * 0x9e3779b1u) << spare >> 32;
  dst[prepared_index(index, 0)] = (digit ? hash << in.subsets | digit : 0) + (1u << (bits - 1));
}

} // namespace

int kiln_msm_prepare(kiln_stream stream, kiln_ptr dst, kiln_scalars scalars, kiln_scalar bias) {
  return launch(stream, cover(scalars.count, 128), prepare, as<uint32_t>(dst), scalars, bias);
}

int kiln_msm_subset_digits(kiln_stream stream, kiln_ptr dst, kiln_subsets subsets, uint32_t bits) {
  return launch(stream, cover(32ull * subsets.words, 256), subset_digits, as<uint32_t>(dst),
                subsets, bits);
}
