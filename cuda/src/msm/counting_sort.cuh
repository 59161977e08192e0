// Groups a batch's entries by bucket, in two counting sorts that each fit shared memory.
// An entry is written twice, as four bytes, and zero digits never.
//
// A window's scalars are cut into slabs, and its buckets into bins. First a block sorts a
// slab by bin, and records where each bin's run ends. Then a block gathers a bin's runs
// from every slab, and sorts them by bucket. Runs are short, but neighbouring blocks read
// their neighbours, so the cache makes whole lines of them.
#pragma once

#include <cub/block/block_scan.cuh>

#include "msm/batch.cuh"

namespace kiln {

// A slab has this many scalars for each thread of a block.
constexpr uint32_t kSlabDepth = 32;
// Neither sort has more than 2^12 counters.
constexpr uint32_t kMostCounterBits = 12;

// The words of shared memory: the counters, and a slab's entries plus a tenth.
__host__ __device__ constexpr uint32_t sort_shared_words(uint32_t threads) {
  return (1 << kMostCounterBits) + (kSlabDepth + 3) * threads;
}

// Between the sorts an entry is called an item. From the lowest bit up, it packs its index in
// the slab, its sign and the low bits of its bucket.
constexpr uint32_t kPlaceBits = 16;

struct Slabs {
  uint32_t threads = 256;       // of a block
  uint32_t count;               // in a window
  uint32_t bin_bits, fine_bits; // the high and the low part of a bucket's number
  uint32_t team_size;           // the threads that share a run
  uint32_t *items;              // [window][slab][slab's size]
  uint16_t *ends;               // [window][slab][bin]

  // Larger slabs make longer runs; smaller ones keep more blocks on a multiprocessor.
  Slabs(Arena &arena, kiln_batch batch, uint32_t shared_bytes) {
    auto fits = [=](uint32_t n) { return 4 * sort_shared_words(n) + 5 * n <= shared_bytes; };
    if (batch.count > 1 << 20 && fits(512))
      threads = batch.count > 1 << 25 && fits(1024) ? 1024 : 512;
    count = ceil_div(batch.count, size());

    // A bin holds a slab's worth of uniform digits, if the counters allow.
    uint32_t bucket_bits = batch.bits - 1;
    bin_bits = bucket_bits - std::min(bucket_bits, kMostCounterBits);
    while (1u << bin_bits < count && bin_bits < std::min(bucket_bits, kMostCounterBits))
      bin_bits++;
    fine_bits = bucket_bits - bin_bits;
    team_size = std::clamp(size() >> bin_bits, 8u, threads);
    items = arena.take<uint32_t>(batch.windows * count * size());
    ends = arena.take<uint16_t>(batch.windows * count << bin_bits);
  }

  __host__ __device__ uint32_t size() const { return threads * kSlabDepth; }
};

// An exclusive prefix sum of the counts, in place. It begins and ends with a barrier.
template <uint32_t Threads> __device__ void exclusive_scan(uint32_t *counts, uint32_t size) {
  using Scan = cub::BlockScan<uint32_t, Threads>;
  __shared__ typename Scan::TempStorage storage;
  uint32_t each = ceil_div(size, Threads), first = min(size, threadIdx.x * each);
  uint32_t end = min(size, first + each), sum = 0;
  __syncthreads();
  for (uint32_t i = first; i < end; i++)
    sum += counts[i];
  Scan(storage).ExclusiveSum(sum, sum);
  for (uint32_t i = first; i < end; i++) {
    uint32_t count = counts[i];
    counts[i] = sum;
    sum += count;
  }
  __syncthreads();
}

template <uint32_t Threads>
__global__
__launch_bounds__(Threads, 1024 / Threads) void sort_slabs(Slabs slabs, kiln_batch batch,
                                                           const uint32_t *__restrict__ prepared) {
  uint32_t bins = 1u << slabs.bin_bits, half = 1u << (batch.bits - 1);
  uint32_t *counts = &dynamic_shared()->x, *sorted = counts + bins;
  uint32_t window = blockIdx.x % batch.windows, slab = blockIdx.x / batch.windows;
  uint32_t bit = batch.first_bit + window * batch.bits;
  for (uint32_t i = threadIdx.x; i < bins; i += Threads)
    counts[i] = 0;

  // Each digit is stored as 2 * bucket + sign. No branch comes between the loads.
  constexpr uint32_t kNone = ~0u;
  uint32_t digits[kSlabDepth];
#pragma unroll
  for (uint32_t k = 0; k < kSlabDepth; k++) {
    uint32_t i = (slab * kSlabDepth + k) * Threads + threadIdx.x;
    const uint32_t *scalar = prepared + prepared_index(batch.first + min(i, batch.count - 1), 0);
    auto word = [=](uint32_t n) { return scalar[prepared_index(0, n)]; };
    uint64_t pair = uint64_t(word((bit + batch.bits - 1) / 32)) << 32 | word(bit / 32);
    int digit = (uint32_t(pair >> bit % 32) & (2 * half - 1)) - half;
    uint32_t sign = digit < 0;
    digits[k] = digit && i < batch.count ? (abs(digit) & (half - 1)) << 1 | sign : kNone;
  }
  __syncthreads();

  auto claim = [=](uint32_t digit) {
    return atomicAdd(counts + (digit >> 1 >> slabs.fine_bits), 1);
  };
#pragma unroll
  for (uint32_t k = 0; k < kSlabDepth; k++)
    if (digits[k] != kNone)
      claim(digits[k]);
  exclusive_scan<Threads>(counts, bins);
#pragma unroll
  for (uint32_t k = 0; k < kSlabDepth; k++)
    if (digits[k] != kNone)
      sorted[claim(digits[k])] = digits[k] << kPlaceBits | (k * Threads + threadIdx.x);
  __syncthreads();

  uint32_t row = window * slabs.count + slab;
  for (uint32_t i = threadIdx.x; i < bins; i += Threads)
    slabs.ends[row * bins + i] = counts[i];
  for (uint32_t i = threadIdx.x, end = counts[bins - 1]; i < end; i += Threads)
    slabs.items[row * Threads * kSlabDepth + i] = sorted[i];
}

// Calls visit(item, its slab's first scalar) for the block's share of a bin. Returns this
// thread's share of the number of entries in the window's earlier bins.
template <uint32_t Threads, class Visit>
__device__ __forceinline__ uint32_t visit_bin(const Slabs &slabs, uint32_t window, uint32_t bin,
                                              Visit visit) {
  // To hide latency, kItems items of each of kRuns runs are loaded before any is used.
  constexpr uint32_t kRuns = 8, kItems = 2, kMore = 4, kSlabSize = Threads * kSlabDepth;
  const uint32_t *items = slabs.items + window * slabs.count * kSlabSize;
  const uint16_t *ends = slabs.ends + (window * slabs.count << slabs.bin_bits) + bin;
  uint32_t member = threadIdx.x % slabs.team_size, teams = Threads / slabs.team_size, before = 0;
  for (uint32_t first = threadIdx.x / slabs.team_size; first < slabs.count;
       first += kRuns * teams) {
    Range runs[kRuns];
    uint32_t loaded[kRuns][kItems];
#pragma unroll
    for (uint32_t r = 0; r < kRuns; r++) {
      uint32_t slab = first + r * teams, row = slab << slabs.bin_bits;
      bool exists = slab < slabs.count;
      runs[r] = {exists && bin ? (ends - 1)[row] : 0u, exists ? ends[row] : 0u};
    }
#pragma unroll
    for (uint32_t r = 0; r < kRuns; r++) {
      before += runs[r].begin;
      runs[r].begin += member;
#pragma unroll
      for (uint32_t k = 0; k < kItems; k++)
        if (uint32_t i = runs[r].begin + k * slabs.team_size; i < runs[r].end)
          loaded[r][k] = items[(first + r * teams) * kSlabSize + i];
    }
#pragma unroll
    for (uint32_t r = 0; r < kRuns; r++) {
      uint32_t start = (first + r * teams) * kSlabSize;
#pragma unroll
      for (uint32_t k = 0; k < kItems; k++)
        if (runs[r].begin + k * slabs.team_size < runs[r].end)
          visit(loaded[r][k], start);
      // Only skewed scalars make runs much longer than that.
#pragma unroll 1
      for (uint32_t i = runs[r].begin + kItems * slabs.team_size; i < runs[r].end;
           i += kMore * slabs.team_size) {
        uint32_t more[kMore];
#pragma unroll
        for (uint32_t k = 0; k < kMore; k++)
          more[k] = items[start + min(i + k * slabs.team_size, runs[r].end - 1)];
#pragma unroll
        for (uint32_t k = 0; k < kMore; k++)
          if (i + k * slabs.team_size < runs[r].end)
            visit(more[k], start);
      }
    }
  }
  return member == 0 ? before : 0;
}

// Increments a counter for which most of the warp may be competing, and returns its old value.
__device__ __forceinline__ uint32_t claim_together(uint32_t *counts, uint32_t index) {
  uint32_t peers = __match_any_sync(__activemask(), index), first = 0;
  uint32_t rank = __popc(peers & ((1u << threadIdx.x % 32) - 1));
  if (rank == 0)
    first = atomicAdd(counts + index, __popc(peers));
  return __shfl_sync(peers, first, __ffs(peers) - 1) + rank;
}

// A window's entries start at a multiple of the batch's count.
template <uint32_t Threads>
__global__ __launch_bounds__(Threads, 1024 / Threads) void sort_bins(Slabs slabs, kiln_batch batch,
                                                                     uint32_t *entries,
                                                                     Range *bounds) {
  __shared__ uint32_t bin_start, bin_size;
  uint32_t buckets = 1u << slabs.fine_bits, capacity = sort_shared_words(Threads) - buckets;
  uint32_t *counts = &dynamic_shared()->x, *sorted = counts + buckets;
  uint32_t window = blockIdx.x >> slabs.bin_bits, bin = blockIdx.x - (window << slabs.bin_bits);
  for (uint32_t i = threadIdx.x; i < buckets; i += Threads)
    counts[i] = 0;
  if (threadIdx.x == 0)
    bin_start = window * batch.count, bin_size = 0;
  __syncthreads();

  auto bucket_of = [=](uint32_t item) { return item >> (kPlaceBits + 1) & (buckets - 1); };
  uint32_t seen = 0;
  uint32_t before = visit_bin<Threads>(slabs, window, bin, [&](uint32_t item, uint32_t) {
    atomicAdd(counts + bucket_of(item), 1);
    seen++;
  });
  atomicAdd(&bin_start, before);
  atomicAdd(&bin_size, seen);
  exclusive_scan<Threads>(counts, buckets);

  // Entries that do not fit shared memory are written straight to global memory, where each
  // costs a 32-byte sector of traffic.
  uint32_t start = bin_start, size = bin_size;
  auto place = [=](uint32_t at, uint32_t item, uint32_t first) {
    uint32_t entry = (first + item % (1u << kPlaceBits)) | item >> kPlaceBits << 31;
    if (at < capacity)
      sorted[at] = entry;
    else
      entries[start + at] = entry;
  };
  if (size > 8 * capacity)
    visit_bin<Threads>(slabs, window, bin, [=](uint32_t item, uint32_t first) {
      place(claim_together(counts, bucket_of(item)), item, first);
    });
  else
    visit_bin<Threads>(slabs, window, bin, [=](uint32_t item, uint32_t first) {
      place(atomicAdd(counts + bucket_of(item), 1), item, first);
    });
  __syncthreads();

  for (uint32_t i = threadIdx.x; i < buckets; i += Threads)
    bounds[blockIdx.x * buckets + i] = {start + (i ? counts[i - 1] : 0), start + counts[i]};
  for (uint32_t i = threadIdx.x; i < min(capacity, size); i += Threads)
    entries[start + i] = sorted[i];
}

template <uint32_t Threads>
int sort_with(kiln_stream stream, const Slabs &slabs, kiln_batch batch, const uint32_t *prepared,
              uint32_t *entries, Range *bounds) {
  constexpr uint32_t shared_bytes = 4 * sort_shared_words(Threads);
  KILN_TRY(launch(stream, {batch.windows * slabs.count, Threads, shared_bytes}, sort_slabs<Threads>,
                  slabs, batch, prepared));
  return launch(stream, {batch.windows << slabs.bin_bits, Threads, shared_bytes},
                sort_bins<Threads>, slabs, batch, entries, bounds);
}

// The order of entries within a bucket is not deterministic.
inline int sort_entries(kiln_stream stream, const Slabs &slabs, kiln_batch batch,
                        const uint32_t *prepared, uint32_t *entries, Range *bounds) {
  auto sort = slabs.threads == 256   ? sort_with<256>
              : slabs.threads == 512 ? sort_with<512>
                                     : sort_with<1024>;
  return sort(stream, slabs, batch, prepared, entries, bounds);
}

} // namespace kiln
