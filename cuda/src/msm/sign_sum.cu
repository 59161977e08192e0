// Sums of points with a sign each, at one addition for each tuple of a sign table.
#include "msm/feed.cuh"
#include "msm/sign_table.cuh"

using namespace kiln;

namespace {

// A thread takes one word of the selection. Its members' bits fall in two words of `signs` at
// most, where no other thread's do, so adding them sets them.
__global__ void pack(uint32_t *signs, const SelectionWord *selection, const uint32_t *bits,
                     uint32_t words) {
  uint32_t word = thread_index();
  if (word >= words)
    return;
  SelectionWord members = selection[word];
  uint64_t packed = 0;
  for (uint32_t picked = members.mask & bits[word]; picked; picked &= picked - 1)
    packed |= uint64_t(1) << (members.rank(__ffs(picked) - 1) - members.before / 32 * 32);
  for (uint32_t *target = signs + members.before / 32; packed; packed >>= 32)
    atomicAdd(target++, uint32_t(packed));
}

// Threads draw this many tuples at a time from a shared counter, so that warps finish together
// even where they share their schedulers unequally. All lanes draw in the same turn.
constexpr uint32_t kDraw = 4;

class Terms {
  const SignTable &table;
  const uint32_t *signs;
  uint32_t *counter;
  uint32_t tuple = 0, pending = 0; // the signs from that tuple on

public:
  __device__ Terms(const SignTable &table, const uint32_t *signs, uint32_t *counter)
      : table(table), signs(signs), counter(counter) {}

  // Not to be called again after it gave no point.
  template <class F> __device__ __forceinline__ Drawn<F> next() {
    bool draws = tuple % kDraw == 0;
    if (draws)
      tuple = atomicAdd(counter, 1u) * kDraw;
    if (tuple >= table.tuples)
      return {};
    if (draws) {
      uint32_t bit = tuple * table.tuple_size;
      pending = (uint64_t(signs[bit / 32 + 1]) << 32 | signs[bit / 32]) >> bit % 32;
    }
    bool positive = pending & 1;
    uint32_t entry = (positive ? ~pending : pending) >> 1 & (table.entries() - 1);
    pending >>= table.tuple_size;
    return {table.at<F>(table.place(tuple++, entry)), !positive};
  }
};

template <class Sum>
KILN_SUM_KERNEL(Sum)
add_signed(SignTable table, const uint32_t *signs, kiln_ptr partials, uint32_t *counter) {
  using F = typename Sum::Field;
  Sum::prepare();
  Terms terms(table, signs, counter);
  add_drawn<Sum>(as<Xyzz<F>>(partials) + thread_index(), [&] { return terms.next<F>(); });
}

// One wave of blocks, and several draws for each thread.
template <class Sum>
int launch_add_signed(kiln_stream stream, SignTable table, kiln_ptr signs, kiln_ptr partials,
                      uint32_t partial_count, kiln_ptr counter) {
  uint32_t wave = stream.multiprocessors * Sum::kBlocks;
  uint32_t wanted = ceil_div(table.tuples, 4 * kDraw * Sum::kThreads);
  Grid grid =
      sum_grid<Sum>(std::min({wave, wanted, partial_count / Sum::kThreads}) * Sum::kThreads);
  return launch(stream, grid, add_signed<Sum>, table, as<uint32_t>(signs), partials,
                as<uint32_t>(counter));
}

} // namespace

int kiln_signs_pack(kiln_stream stream, kiln_ptr signs, kiln_subset subset) {
  if (subset.first != 0)
    return cudaErrorInvalidValue;
  uint32_t words = subset.first_word + subset.words;
  KILN_TRY(kiln_fill(stream, signs, 0, (subset.count / 32 + 2) * sizeof(uint32_t)));
  return launch(stream, cover(words, 256), pack, as<uint32_t>(signs),
                as<SelectionWord>(subset.selection), as<uint32_t>(subset.bits), words);
}

int kiln_signs_add(kiln_stream stream, int group, kiln_sign_table table, kiln_ptr signs,
                   kiln_ptr partials, uint32_t partial_count, kiln_ptr counter) {
  if (!SignTable::is_valid(table) || partial_count < kCurveThreads)
    return cudaErrorInvalidValue;
  KILN_TRY(kiln_fill(stream, counter, 0, sizeof(uint32_t)));
  return KILN_FOR_SUM(stream, group, launch_add_signed)(stream, SignTable(table), signs, partials,
                                                        partial_count, counter);
}
