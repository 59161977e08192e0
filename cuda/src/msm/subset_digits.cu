// The digits of a window whose planes are the sums of subsets.
#include "msm/batch.cuh"

using namespace kiln;

namespace {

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
  const uint32_t *bitmaps = as<uint32_t>(in.bitmaps) + (word - in.first_word);
  uint32_t digit = 0;
  for (uint32_t subset = 0; subset < in.subsets; subset++)
    digit |= (bitmaps[subset * in.stride] >> bit & 1) << subset;
  uint32_t spare = bits - 1 - in.subsets;
  uint32_t hash = uint64_t(index * 0x9e3779b1u) << spare >> 32;
  dst[prepared_index(index, 0)] = (digit ? hash << in.subsets | digit : 0) + (1u << (bits - 1));
}

} // namespace

int kiln_msm_subset_digits(kiln_stream stream, kiln_ptr dst, kiln_subsets subsets, uint32_t bits) {
  return launch(stream, cover(32ull * subsets.words, 256), subset_digits, as<uint32_t>(dst),
                subsets, bits);
}
