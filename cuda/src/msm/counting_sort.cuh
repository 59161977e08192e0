// Groups a batch's entries by bucket, in two counting sorts that each fit a block. An entry is
// written twice, as four bytes, and zero digits never.
//
// A window's scalars are cut into slabs, and its buckets into bins. First a block sorts a slab by
// bin, and records where each bin's run ends. Then a block gathers a bin's runs from every slab,
// and sorts them by bucket. Runs are short, but neighbouring blocks read their neighbours, so the
// cache makes whole lines of them.
//
// Both sorts keep their items in registers. Those leave through shared memory, in as many phases as
// it takes, so a card with little of it has slabs of the same size.
#pragma once

#include "block_scan.cuh"
#include "msm/crowded_bins.cuh"
#include "msm/shared_words.cuh"
#include "msm/slabs.cuh"
#include "msm/tasks.cuh"

namespace kiln {

constexpr uint32_t kNoItem = ~0u;

// Sorts a block's items, of which each thread has up to kSlabDepth, by keys below `keys`. A lane
// with no item counts under a key of its own, whose positions are past all others. So no loop over
// the items needs a branch.
template <uint32_t Threads> class BlockSort {
  static constexpr uint32_t kPastAll = 1u << kPlaceBits;

  SharedWords counts;
  uint32_t keys, own_key;

public:
  static constexpr __host__ __device__ uint32_t shared_words(uint32_t keys) {
    return keys + kWarpSize;
  }

  // A barrier must follow.
  __device__ __forceinline__ BlockSort(uint32_t *shared, uint32_t keys)
      : counts(shared), keys(keys), own_key(kept(keys + threadIdx.x % kWarpSize)) {
    for (uint32_t i = threadIdx.x; i < shared_words(keys); i += Threads)
      shared[i] = i < keys ? 0 : kPastAll;
  }

  // After sort(), where each key's items end.
  __device__ __forceinline__ uint32_t *counters() const { return counts.pointer(); }

  // Writes the items to dst in order, and returns their number. key_of(item) must be past every
  // lane's own key for kNoItem. finish(k, item) gives the word to write for this thread's item k,
  // of which only the low half is left. The staging buffer is the `staged` words after this sort's
  // own.
  template <class Key, class Finish>
  __device__ __forceinline__ uint32_t sort(uint32_t *dst, uint32_t (&items)[kSlabDepth],
                                           uint32_t depth, uint32_t staged, Key key_of,
                                           Finish finish) const {
    auto claim = [&](uint32_t k) { return counts.increment(min(key_of(kept(items[k])), own_key)); };
    for_depth(depth, claim);
    uint32_t size = scan_counts<Threads>(counters(), keys);
    // An item's high half becomes its position.
    for_depth(depth, [&](uint32_t k) { items[k] = __byte_perm(items[k], claim(k), 0x5410); });

    SharedWords stage(counters() + shared_words(keys));
#pragma unroll 1
    for (uint32_t first = 0; first < size; first += staged) {
      uint32_t end = min(staged, size - first);
      for_depth(depth, [&](uint32_t k) {
        items[k] = kept(items[k]);
        stage.store_within(end, (items[k] >> 16) - first, finish(k, items[k]));
      });
      __syncthreads();
#pragma unroll 4
      for (uint32_t i = threadIdx.x; i < end; i += Threads)
        __stcg(dst + (first + i), stage.load(i));
      __syncthreads();
    }
    return size;
  }

  // Calls visit(k) for each k below `depth`, and up to the next multiple of four.
  template <class Visit>
  static __device__ __forceinline__ void for_depth(uint32_t depth, Visit visit) {
#pragma unroll
    for (uint32_t k = 0; k < kSlabDepth; k++) {
      if (k % 4 == 0 && k >= depth)
        return;
      visit(k);
    }
  }
};

template <uint32_t Threads>
__global__ __launch_bounds__(Threads, 1024 / Threads) void sort_slabs(Slabs slabs, kiln_batch batch,
                                                                      kiln_digits digits,
                                                                      Order *order,
                                                                      uint32_t staged) {
  constexpr uint32_t kSize = Threads * kSlabDepth;
  uint32_t window = blockIdx.x % batch.windows, slab = blockIdx.x / batch.windows;
  uint32_t bit = batch.first_bit + window * batch.bits, half = 1u << (batch.bits - 1);
  BlockSort<Threads> by_bin(&dynamic_shared()->x, slabs.bins);

  // Past the batch's end, a thread reads its last scalar again. A digit is kept as 2 * bucket +
  // sign.
  uint32_t own = slab * kSize + threadIdx.x, scalar = min(own, batch.count - 1);
  uint32_t last = (batch.count - 1 - scalar) / Threads, depth = kept(last + (own == scalar));
  PreparedWords low(digits, batch.first + scalar, bit / 32);
  PreparedWords high(digits, batch.first + scalar, (bit + batch.bits - 1) / 32);
  uint32_t items[kSlabDepth];
#pragma unroll
  for (uint32_t k = 0; k < kSlabDepth; k++) {
    uint32_t runs = min(k, last) * (Threads / 32);
    uint32_t field = __funnelshift_r(__ldg(low.after(runs)), __ldg(high.after(runs)), bit);
    int digit = (field & (2 * half - 1)) - half;
    uint32_t item = __funnelshift_l(digit, abs(digit) & (half - 1), 1);
    items[k] = (digit != 0) & (k < depth) ? item : kNoItem;
  }
  __syncthreads();

  uint32_t row = window * slabs.count + slab;
  uint32_t size = by_bin.sort(
      slabs.items + row * kSize, items, kSlabDepth, staged,
      [&](uint32_t item) { return slabs.bin_of(item >> 1); },
      [&](uint32_t k, uint32_t item) {
        return (item & 0xffff) << kPlaceBits | (k * Threads + threadIdx.x);
      });
  for (uint32_t i = threadIdx.x; i < slabs.bins; i += Threads)
    slabs.ends[row * slabs.bins + i] = by_bin.counters()[i];
  if (threadIdx.x == 0)
    atomicAdd(order->entries + window, size);
}

// A block transposes a square of a window's ends, so that a bin finds its runs in two adjacent
// rows.
constexpr uint32_t kSquare = 64, kSquareThreads = 256;

static __global__ __launch_bounds__(kSquareThreads) void transpose_ends(Slabs slabs) {
  __shared__ uint16_t square[kSquare][kSquare + 2];
  uint32_t across = ceil_div(slabs.bins, kSquare), down = ceil_div(slabs.count, kSquare);
  uint32_t bin = blockIdx.x % across * kSquare, slab = blockIdx.x / across % down * kSquare;
  uint32_t window_start = blockIdx.x / across / down * slabs.count * slabs.bins;
  constexpr uint32_t kStep = kSquareThreads / kSquare;
  uint32_t x = threadIdx.x % kSquare, first_y = threadIdx.x / kSquare;
  uint16_t ends[kSquare / kStep] = {};
#pragma unroll
  for (uint32_t k = 0; k < kSquare / kStep; k++)
    if (uint32_t y = first_y + k * kStep; slab + y < slabs.count && bin + x < slabs.bins)
      ends[k] = slabs.ends[window_start + (slab + y) * slabs.bins + bin + x];
#pragma unroll
  for (uint32_t k = 0; k < kSquare / kStep; k++)
    square[first_y + k * kStep][x] = ends[k];
  __syncthreads();
  for (uint32_t y = first_y; y < kSquare; y += kStep)
    if (bin + y < slabs.bins && slab + x < slabs.count)
      slabs.ends_by_bin[window_start + (bin + y) * slabs.count + slab + x] = square[x][y];
}

// Of 32 adjacent items of a bin: which of them begin a run, and the last run that begins before.
struct alignas(8) RunMarks {
  uint32_t beginnings, earlier;
};

// Numbers the items of a bin's runs end to end, so that every lane has an item however long the
// runs are. Only the runs that are not empty count.
template <uint32_t Threads> class Runs {
  const Bin &bin;
  // The marks, and then each run's shift from the number of an item to its index in the window's.
  SharedWords words;
  uint32_t first_slab, end_slab;  // this thread's
  uint32_t first_item, first_run; // of those

  __device__ __forceinline__ RunMarks *marks() const {
    return reinterpret_cast<RunMarks *>(words.pointer());
  }

  // Calls visit(slab, where the run begins, its length) for this thread's slabs.
  template <class Visit> __device__ __forceinline__ void for_runs(Visit visit) const {
    constexpr uint32_t kTogether = 4;
#pragma unroll 1
    for (uint32_t slab = first_slab; slab < end_slab; slab += kTogether) {
      uint32_t from[kTogether], to[kTogether];
#pragma unroll
      for (uint32_t k = 0; k < kTogether; k++) {
        from[k] = slab + k < end_slab ? bin.run_begin(slab + k) : 0;
        to[k] = slab + k < end_slab ? bin.run_ends[slab + k] : 0;
      }
#pragma unroll
      for (uint32_t k = 0; k < kTogether; k++)
        visit(slab + k, from[k], to[k] - from[k]);
    }
  }

public:
  uint32_t size;       // of the bin
  uint32_t before = 0; // this thread's share of the items in the window's earlier bins

  static constexpr __host__ __device__ uint32_t shared_words(uint32_t slabs) {
    return 2 * Threads + slabs;
  }

  // It has a barrier.
  __device__ __forceinline__ Runs(const Bin &bin, uint32_t slabs, uint32_t *shared)
      : bin(bin), words(shared) {
    uint32_t each = (slabs + Threads - 1) / Threads;
    first_slab = threadIdx.x * each, end_slab = min(slabs, first_slab + each);
    marks()[threadIdx.x].beginnings = 0;
    uint64_t runs_and_items = 0;
    for_runs([&](uint32_t, uint32_t from, uint32_t length) {
      before += from, runs_and_items += uint64_t(length > 0) << 32 | length;
    });
    Scanned<uint64_t> sums = scan_block<Threads>(runs_and_items);
    first_item = sums.before, first_run = sums.before >> 32, size = sums.total;
  }

  // Prepares for index(), in a bin that is not crowded. It ends with a barrier.
  __device__ __forceinline__ void mark() const {
    uint32_t *shifts = words.pointer() + 2 * Threads, item = first_item, run = first_run;
    for_runs([&](uint32_t slab, uint32_t from, uint32_t length) {
      if (length == 0)
        return;
      shifts[run++] = slab * Threads * kSlabDepth + from - item;
      atomicOr(&marks()[item / 32].beginnings, 1u << item % 32);
      item += length;
    });
    __syncthreads();
    RunMarks &own = marks()[threadIdx.x];
    own.earlier = scan_block<Threads, uint32_t>(__popc(own.beginnings)).before - 1;
    __syncthreads();
  }

  // The index among the window's items of number k * Threads + threadIdx.x.
  __device__ __forceinline__ uint32_t index(uint32_t k) const {
    RunMarks near;
    words.load_pair(2 * (k * (Threads / 32) + threadIdx.x / 32), near.beginnings, near.earlier);
    uint32_t run = near.earlier + __popc(near.beginnings << (31 - threadIdx.x % 32));
    return words.load(2 * Threads + run) + k * Threads + threadIdx.x;
  }
};

template <uint32_t Threads>
__global__ __launch_bounds__(Threads, 1024 / Threads) void sort_bins(Slabs slabs, Tasks tasks,
                                                                     uint32_t staged) {
  constexpr uint32_t kSize = Threads * kSlabDepth;
  __shared__ uint32_t start; // of the bin's entries
  if (threadIdx.x == 0)
    start = 0;
  if (thread_index() == 0)
    tasks.begins[0] = 0;
  Bin bin(slabs, blockIdx.x);
  uint32_t *shared = &dynamic_shared()->x, *ends = bin.ends(tasks.begins);
  Runs<Threads> runs(bin, slabs.count, shared);
  atomicAdd(&start,
            runs.before + (threadIdx.x < bin.window ? tasks.order->entries[threadIdx.x] : 0));
  if (runs.size > kSize) {
    for (uint32_t i = threadIdx.x; i < bin.buckets; i += Threads)
      ends[i] = 0;
    __syncthreads();
    if (threadIdx.x == 0)
      slabs.crowded[atomicAdd(&tasks.order->crowded_bins, 1)] = {blockIdx.x, start};
    return;
  }

  BlockSort<Threads> by_bucket(shared + Runs<Threads>::shared_words(slabs.count), bin.buckets);
  runs.mark();
  int left = runs.size - threadIdx.x;
  uint32_t items[kSlabDepth], depth = (runs.size + Threads - 1) / Threads;
  by_bucket.for_depth(depth, [&](uint32_t k) {
    const uint32_t *item = bin.items + runs.index(k);
    items[k] = int(k * Threads) < left ? __ldg(item) : kNoItem;
  });
  by_bucket.sort(
      tasks.entries + start, items, depth, staged,
      [&](uint32_t item) { return bin.bucket_of(item) | uint32_t(int(item) >> 31); },
      [&](uint32_t k, uint32_t item) { return bin.entry_of(item, runs.index(k) / kSize * kSize); });
  for (uint32_t i = threadIdx.x; i < bin.buckets; i += Threads)
    ends[i] = start + by_bucket.counters()[i];
}

// A grid with `words` of shared memory and a staging buffer. That takes what leaves room for all
// the blocks that the registers allow, but at least a sixteenth of a slab.
template <uint32_t Threads> struct StagedGrid : Grid {
  uint32_t staged;

  StagedGrid(kiln_stream stream, uint32_t blocks, uint32_t words) {
    constexpr int kSize = Threads * kSlabDepth, kOtherBytes = 1024 + 1024; // CUDA's, and the scans'
    int room = (stream.shared_bytes + 1024) / (1024 / Threads) - kOtherBytes;
    staged = std::clamp(room / 4 - int(words), kSize / 16, kSize);
    Grid::operator=({blocks, Threads, 4 * (words + staged)});
  }
};

template <uint32_t Threads>
int sort_with(kiln_stream stream, const Slabs &slabs, kiln_batch batch, kiln_digits digits,
              const Tasks &tasks) {
  StagedGrid<Threads> first(stream, batch.windows * slabs.count,
                            BlockSort<Threads>::shared_words(slabs.bins));
  KILN_TRY(
      launch(stream, first, sort_slabs<Threads>, slabs, batch, digits, tasks.order, first.staged));
  uint32_t squares = ceil_div(slabs.count, kSquare) * ceil_div(slabs.bins, kSquare);
  KILN_TRY(launch(stream, {batch.windows * squares, kSquareThreads}, transpose_ends, slabs));
  StagedGrid<Threads> second(stream, batch.windows * slabs.bins,
                             Runs<Threads>::shared_words(slabs.count) +
                                 BlockSort<Threads>::shared_words(slabs.width));
  KILN_TRY(launch(stream, second, sort_bins<Threads>, slabs, tasks, second.staged));
  return sort_crowded_bins(stream, slabs, tasks);
}

// Fills the entries and their begins. The order within a bucket is not deterministic.
inline int sort_entries(kiln_stream stream, const Slabs &slabs, kiln_batch batch,
                        kiln_digits digits, const Tasks &tasks) {
  auto sort = slabs.threads == 256   ? sort_with<256>
              : slabs.threads == 512 ? sort_with<512>
                                     : sort_with<1024>;
  return sort(stream, slabs, batch, digits, tasks);
}

} // namespace kiln
