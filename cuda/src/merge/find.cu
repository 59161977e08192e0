// Finds equal scalars with a hash table, and lists them in bundles.
//
// The first scalar of a value to reach the table is its leader, and the others are its followers.
// Each scalar has a link. A follower's names its leader. A leader's counts its followers, and is
// then the place in the list of members for the next of them.
#include "block_scan.cuh"
#include "field/fr.cuh"
#include "merge/bundles.cuh"

using namespace kiln;

namespace {

constexpr uint32_t kThreads = 256, kFollows = 1u << 31;

// A search begins at a group of four slots, which one load reads. The table is at most half full,
// so only scalars that were made to collide need more probes than this. They stay unmerged.
constexpr uint32_t kGroup = 4, kMostProbes = 128;

// Scalars that are compared with each other.
struct Span {
  const Fr *scalars;
  uint32_t first, count; // the index of scalars[0] in its range, and their number
  uint32_t *links, *slots;
  uint32_t slot_mask;
};

__device__ uint64_t hash_of(const Fr &scalar) {
  uint64_t hash = 0;
#pragma unroll
  for (int i = 0; i < 8; i += 2) {
    hash = (hash ^ (uint64_t(scalar.w[i + 1]) << 32 | scalar.w[i])) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 32;
  }
  return hash;
}

// A scalar within 2^64 of zero has so few nonzero digits that merging it would save nothing.
__device__ bool is_narrow(const Fr &scalar) {
  auto is_short = [](const Fr &x) {
    return !(x.w[2] | x.w[3] | x.w[4] | x.w[5] | x.w[6] | x.w[7]);
  };
  Fr integer = scalar.to_integer();
  return is_short(integer) || is_short(-integer);
}

// A slot is zero, or a leader's index under some bits of its hash. Those spare nearly all reads of
// unequal scalars.
__global__ void find_leaders(Span span) {
  constexpr uint32_t kIndexMask = KILN_LONGEST_SPAN - 1;
  uint32_t i = thread_index();
  if (i >= span.count)
    return;
  const Fr scalar = span.scalars[i];
  if (scalar.is_zero())
    return;
  uint64_t hash = hash_of(scalar);
  uint32_t tag = (hash >> 32 | 1u << 31) & ~kIndexMask;
  for (uint32_t probe = 0; probe < kMostProbes; probe++) {
    // A slot never changes once it is taken, so a load may pass over those of other values. It also
    // spares the atomic operation for bits and other narrow values, which repeat by the million.
    uint32_t *group = span.slots + ((hash + probe / kGroup) * kGroup & span.slot_mask);
    const uint4 loaded = *reinterpret_cast<uint4 *>(group);
    const uint32_t slots[kGroup] = {loaded.x, loaded.y, loaded.z, loaded.w};
    uint32_t place = kGroup, found = 0;
#pragma unroll
    for (int k = kGroup - 1; k >= 0; k--)
      if (k >= probe % kGroup && (!slots[k] || (slots[k] & ~kIndexMask) == tag))
        place = k, found = slots[k];
    probe += min(place, kGroup - 1) - probe % kGroup;
    if (place == kGroup)
      continue;
    if (!found && !(found = atomicCAS(group + place, 0, tag | i)))
      return;
    uint32_t leader = found & kIndexMask;
    if (found - leader != tag || !(span.scalars[leader] - scalar).is_zero())
      continue;
    if (!is_narrow(scalar)) {
      span.links[i] = kFollows | leader;
      atomicAdd(span.links + leader, 1);
    }
    return;
  }
}

// A block claims the places of all its bundles at once.
__global__ void open_bundles(Span span, kiln_bundles lists) {
  using Counts = unsigned long long; // a Tally
  __shared__ Counts before_block;
  uint32_t i = thread_index(), link = i < span.count ? span.links[i] : 0;
  uint32_t size = link && link < kFollows ? link + 1 : 0;
  Counts own = ceil_div(size, KILN_LARGEST_BUNDLE) << 32 | size;
  Counts before = scan_block<kThreads>(own).before;
  if (threadIdx.x == kThreads - 1 && before + own)
    before_block = atomicAdd(as<Counts>(lists.tallies) + 1, before + own);
  __syncthreads();
  if (!size)
    return;
  before += before_block;
  uint32_t begin = before, bundle = before >> 32;
  for (uint32_t done = 0; done < size && bundle < lists.most_bundles; bundle++) {
    done = min(size, done + KILN_LARGEST_BUNDLE);
    as<uint32_t>(lists.ends)[bundle] = begin + done;
  }
  if (begin < lists.most_members)
    as<uint32_t>(lists.members)[begin] = span.first + i;
  span.links[i] = begin + 1;
}

__global__ void list_followers(Span span, kiln_bundles lists) {
  uint32_t i = thread_index(), link = i < span.count ? span.links[i] : 0;
  if (link < kFollows)
    return;
  if (uint32_t place = atomicAdd(span.links + (link - kFollows), 1); place < lists.most_members)
    as<uint32_t>(lists.members)[place] = span.first + i;
}

// A counting sort puts the largest bundles first, so that a warp sums bundles of one size.
struct Sizes {
  static constexpr uint32_t kCount = KILN_LARGEST_BUNDLE + 1;
  uint32_t counts[kCount], placed[kCount];
};

// Counts the block's bundles of each size into `totals`. Returns how many of this one's size were
// counted before it, in any block.
__device__ uint32_t count_by_size(uint32_t *totals, uint32_t size, bool exists) {
  __shared__ uint32_t counts[Sizes::kCount];
  __syncthreads();
  if (threadIdx.x < Sizes::kCount)
    counts[threadIdx.x] = 0;
  __syncthreads();
  uint32_t rank = exists ? atomicAdd(counts + size, 1) : 0;
  __syncthreads();
  if (threadIdx.x < Sizes::kCount && counts[threadIdx.x])
    counts[threadIdx.x] = atomicAdd(totals + threadIdx.x, counts[threadIdx.x]);
  __syncthreads();
  return counts[size] + rank;
}

__global__ void clear_scalars(kiln_bundles lists, Sizes *sizes, Fr *scalars, Fr *table) {
  visit_bundles(lists, [&](uint32_t number, bool exists) {
    Bundle bundle(lists, number, exists);
    count_by_size(sizes->counts, bundle.size, exists);
    if (table && bundle.size)
      table[number] = scalars[bundle.members[0]];
    for (uint32_t i = table ? 0 : 1; i < bundle.size; i++)
      scalars[bundle.members[i]] = Fr::zero();
  });
}

__global__ void order_bundles(kiln_bundles lists, Sizes *sizes) {
  visit_bundles(lists, [&](uint32_t number, bool exists) {
    uint32_t size = Bundle(lists, number, exists).size;
    uint32_t place = as<Tally>(lists.tallies)->bundles + count_by_size(sizes->placed, size, exists);
    for (uint32_t larger = size + 1; larger < Sizes::kCount; larger++)
      place += sizes->counts[larger];
    if (exists)
      as<uint32_t>(lists.order)[place] = number;
  });
}

} // namespace

int EntryPoints::merge_scalars(kiln_stream stream, kiln_bundles lists, kiln_ptr scalars,
                               kiln_ptr table, uint32_t span_size, kiln_ptr scratch) {
  static_assert(KILN_SHORTEST_SPAN >= kGroup &&
                KILN_SHORTEST_SPAN * KILN_SPAN_SCRATCH >= sizeof(Sizes));
  if (span_size < KILN_SHORTEST_SPAN || span_size > KILN_LONGEST_SPAN ||
      span_size & (span_size - 1))
    return cudaErrorInvalidValue;
  KILN_TRY(kiln_copy(stream, lists.tallies + sizeof(Tally), lists.tallies, sizeof(Tally)));
  uint32_t *words = as<uint32_t>(scratch);
  for (uint32_t first = 0; first < lists.count; first += span_size) {
    uint32_t count = std::min(span_size, lists.count - first);
    Span span{as<Fr>(scalars) + first, first, count, words, words + span_size, 2 * span_size - 1};
    Grid grid = cover(count, kThreads);
    KILN_TRY(kiln_fill(stream, scratch, 0, KILN_SPAN_SCRATCH * span_size));
    KILN_TRY(launch(stream, grid, find_leaders, span));
    KILN_TRY(launch(stream, grid, open_bundles, span, lists));
    KILN_TRY(launch(stream, grid, list_followers, span, lists));
  }
  Grid grid = bundle_grid(stream, lists, kThreads);
  KILN_TRY(kiln_fill(stream, scratch, 0, sizeof(Sizes)));
  KILN_TRY(launch(stream, grid, clear_scalars, lists, as<Sizes>(scratch), as<Fr>(scalars),
                  as<Fr>(table)));
  return launch(stream, grid, order_bundles, lists, as<Sizes>(scratch));
}
