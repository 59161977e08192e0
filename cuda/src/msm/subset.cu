// Plain sums of the points whose scalar is one.
#include "msm/feed.cuh"

using namespace kiln;

namespace {

// Threads take words of the bitmap from a shared counter, so that they finish together even
// though words hold unequal numbers of ones.
class Picker {
  const kiln_subset &subset;
  uint32_t *counter;
  SelectionWord members{};
  uint32_t picked = 0;

public:
  __device__ Picker(const kiln_subset &subset, uint32_t *counter)
      : subset(subset), counter(counter) {}

  // The index of another picked point, or subset.count when there is none.
  __device__ uint32_t next() {
    for (;;) {
      while (picked == 0) {
        uint32_t word = atomicAdd(counter, 1u);
        if (word >= subset.words)
          return subset.count;
        members = as<SelectionWord>(subset.selection)[subset.first_word + word];
        picked = members.mask & as<uint32_t>(subset.bits)[subset.first_word + word];
      }
      uint32_t index = members.rank(__ffs(picked) - 1) - subset.first;
      picked &= picked - 1;
      // The first and last words may hold members beyond the range.
      if (index < subset.count)
        return index;
    }
  }
};

template <class Sum>
KILN_SUM_KERNEL(Sum)
add_picked(kiln_subset subset, kiln_ptr partials, uint32_t *counter) {
  using F = typename Sum::Field;
  Sum::prepare();
  Picker picker(subset, counter);
  add_drawn<Sum>(as<Xyzz<F>>(partials) + thread_index(), [&] {
    uint32_t index = picker.next();
    return Drawn<F>{index < subset.count ? as<Affine<F>>(subset.points) + index : nullptr};
  });
}

// One wave of blocks, and several words for each thread.
template <class Sum>
int launch_add_picked(kiln_stream stream, kiln_subset subset, kiln_ptr partials,
                      uint32_t partial_count, kiln_ptr counter) {
  uint32_t wave = stream.multiprocessors * Sum::kBlocks;
  uint32_t wanted = ceil_div(subset.words, 4 * Sum::kThreads);
  Grid grid =
      sum_grid<Sum>(std::min({wave, wanted, partial_count / Sum::kThreads}) * Sum::kThreads);
  return launch(stream, grid, add_picked<Sum>, subset, partials, as<uint32_t>(counter));
}

} // namespace

int kiln_subset_add(kiln_stream stream, int group, kiln_subset subset, kiln_ptr partials,
                    uint32_t partial_count, kiln_ptr counter) {
  if (partial_count < kCurveThreads)
    return cudaErrorInvalidValue;
  KILN_TRY(kiln_fill(stream, counter, 0, sizeof(uint32_t)));
  return KILN_FOR_SUM(stream, group, launch_add_picked)(stream, subset, partials, partial_count,
                                                        counter);
}
