// The sizes and arrays of a batch's sort; counting_sort.cuh has the method.
#pragma once

#include "msm/batch.cuh"

namespace kiln {

// A slab has this many scalars for each thread of a block, and a bin up to as many items.
constexpr uint32_t kSlabDepth = 32;

// Between the sorts an entry is called an item. From the lowest bit up, it packs its index in the
// slab, its sign and the low bits of its bucket, which tell the buckets of a bin apart.
constexpr uint32_t kPlaceBits = 15, kFineBits = 12;

// Their counters fit the least shared memory, and 2^28 scalars need no more.
constexpr uint32_t kMostBins = 9 << 10;

// A bin with more items than a slab has scalars, and where its entries start.
struct CrowdedBin {
  uint32_t number, start;
};

struct Slabs {
  uint32_t threads = 256; // of a block
  uint32_t count;         // in a window
  // Bucket b of a window is in bin b * scale / 2^32, and a bin has at most `width`.
  uint32_t buckets, bins, scale, width;
  uint32_t copy_size; // the distance between the points of adjacent windows
  uint32_t most_crowded;
  uint32_t *items;       // [window][slab][slab's size]
  uint16_t *ends;        // [window][slab][bin]
  uint16_t *ends_by_bin; // [window][bin][slab]
  CrowdedBin *crowded;

  // Larger slabs make longer runs; smaller ones keep more blocks on a multiprocessor.
  Slabs(Arena &arena, kiln_batch batch)
      : buckets(Shape(batch).window_buckets), copy_size(batch.joined ? batch.count : 0) {
    if (batch.count > 1 << 20)
      threads = batch.count > 1 << 24 ? 1024 : 512;
    count = ceil_div(batch.count, size());
    // Uniform scalars leave a bin five standard deviations short of a slab's size. But their top
    // digits take as little as three quarters of the buckets, unless the base is large.
    double fill = batch.side > 3000 ? 0.94 : 0.7;
    double widest = std::clamp(fill * size() * buckets / batch.count, 2., (1 << kFineBits) - 2.);
    bins = std::min<uint32_t>(ceil_div(buckets, uint32_t(widest)), kMostBins);
    scale = (uint64_t(bins) << 32) / buckets;
    width = ceil_div(1ull << 32, scale);
    most_crowded = batch.windows * (count - 1);
    uint64_t slabs = batch.windows * count;
    items = arena.take<uint32_t>(slabs * size());
    ends = arena.take<uint16_t>(slabs * bins);
    ends_by_bin = arena.take<uint16_t>(slabs * bins);
    crowded = arena.take<CrowdedBin>(most_crowded);
  }

  __host__ __device__ uint32_t size() const { return threads * kSlabDepth; }

  __device__ uint32_t bin_of(uint32_t bucket) const { return __umulhi(bucket, scale); }
  __device__ uint32_t first_bucket(uint32_t bin) const {
    return min(uint64_t(buckets), ceil_div(uint64_t(bin) << 32, scale));
  }
};

// One of all the windows' bins.
struct Bin {
  uint32_t window, first_bucket, buckets;
  uint32_t first_list, first_point;
  const uint32_t *items;                 // of the window
  const uint16_t *run_ends, *run_begins; // by slab; a window's first bin has no run_begins

  __device__ __forceinline__ Bin(const Slabs &slabs, uint32_t number)
      : window(number / slabs.bins), first_bucket(slabs.first_bucket(number % slabs.bins)),
        buckets(slabs.first_bucket(number % slabs.bins + 1) - first_bucket),
        first_list(window * slabs.buckets + first_bucket), first_point(window * slabs.copy_size),
        items(slabs.items + window * slabs.count * slabs.size()),
        run_ends(slabs.ends_by_bin + number * slabs.count),
        run_begins(number % slabs.bins ? run_ends - slabs.count : nullptr) {}

  __device__ __forceinline__ uint32_t run_begin(uint32_t slab) const {
    return run_begins ? run_begins[slab] : 0;
  }

  // Where the ends of its buckets' lists go.
  __device__ __forceinline__ uint32_t *ends(uint32_t *begins) const {
    return begins + (first_list + 1);
  }

  // Within the bin.
  __device__ __forceinline__ uint32_t bucket_of(uint32_t item) const {
    return ((item >> (kPlaceBits + 1)) - first_bucket) % (1u << kFineBits);
  }

  // It needs only the item's low half, and the first scalar of its slab.
  __device__ __forceinline__ uint32_t entry_of(uint32_t item, uint32_t slab_start) const {
    return (first_point + slab_start + item % (1u << kPlaceBits)) | item >> kPlaceBits << 31;
  }
};

} // namespace kiln
