// Sums the segments of chains. In round r a warp takes slice r of each of its chains, in the
// reverse order of the round before. So one visit to a chain finishes the addition of that slice's
// points, and prepares that of the next slice's.
#include "async_copy.cuh"
#include "curve/affine_adder.cuh"
#include "msm/chains.cuh"

using namespace kiln;

namespace {

constexpr uint32_t kWarps = kCurveThreads / kWarpSize, kBlocks = 3;

// So many lanes copy a point together. With one, G1 is a quarter slower on an H100.
[[maybe_unused]] constexpr uint32_t kTeam = 4;

// A lane's view of a slice.
struct Slice {
  uint32_t mark, entry, next_entry;
};

// One warp's visits. Every lane makes every call.
template <class F> class Walker {
  using Adder = AffineAdder<F>;
  static constexpr uint32_t kParts = Adder::Lanes::kLanes, kWidth = kWarpSize / kParts;
  static_assert(kWarpSize * Adder::kRecordPieces == kRecordPieces);

  // After the adder's shared memory come the points of two slices, padded to set neighbours in
  // different banks.
  static constexpr uint32_t kPitch = sizeof(Affine<F>) + kParts * kPieceBytes;
  static constexpr uint32_t kNext = kWarps * kWidth * kPitch;

  const Chains &chains;
  const uint4 *points;
  SharedAddress term; // this lane's part of its point
  SharedAddress team; // where this lane's first piece of its team's first point goes

public:
  static constexpr uint32_t kSharedBytes = Adder::kSharedBytes + 2 * kNext;
  Adder adder;

  __device__ __forceinline__ Walker(const Chains &chains, kiln_ptr table, SharedAddress memory)
      : chains(chains), points(as<uint4>(table)), adder(memory) {
    uint32_t t = threadIdx.x, first_point = memory + Adder::kSharedBytes;
    term = kept(first_point + t / kParts * kPitch + t % kParts * sizeof(Fp));
    team = kept(first_point + t / kTeam * (kTeam / kParts) * kPitch + t % kTeam * kPieceBytes);
  }

  // Visits `count` slices, `stride` apart. Each one's data is fetched during the visit before.
  __device__ __forceinline__ void walk(uint32_t index, uint32_t stride, uint32_t count) const {
    Slice slice = read(index);
    fetch(slice);
#pragma unroll 1
    while (count--) {
      index += count ? stride : 0;
      Slice following = read(index);
      auto advance = [&] {
        __syncwarp();
        slice = following;
        if (count)
          fetch(slice);
      };
      await_copy_groups<1>();
      __syncwarp();
      AffineSum sum = __builtin_expect(any_lane(slice.mark & kOpens), 0)
                          ? Adder::start(term, slice.entry, slice.entry & kPadding)
                          : adder.finish(term, slice.entry);
      await_copy_groups<0>();
      __syncwarp();
      uint4 *record = record_of(slice);
      if (__builtin_expect(any_lane(slice.mark & kCloses), 0)) {
        Adder::store(reinterpret_cast<Affine<F> *>(record - lane()) + lane() / kParts, sum);
        advance();
      } else {
        adder.prepare(record, sum, term + kNext, slice.next_entry, slice.next_entry & kPadding);
        advance();
        adder.commit(record);
      }
    }
  }

private:
  static __device__ __forceinline__ uint32_t lane() { return threadIdx.x % kWarpSize; }

  __device__ __forceinline__ Slice read(uint32_t index) const {
    const uint32_t *entry = chains.slices + (index * kWidth + lane() / kParts);
    return {__ldcg(chains.marks + index), __ldcg(entry), __ldcg(entry + kWidth)};
  }

  // This lane's first piece.
  __device__ __forceinline__ uint4 *record_of(const Slice &slice) const {
    return chains.records + ((slice.mark & kRecordMask) * kRecordPieces + lane());
  }

  // Starts two groups of copies: what finishing needs, and then what preparing does.
  __device__ __forceinline__ void fetch(const Slice &slice) const {
    if (!any_lane(slice.mark & kOpens)) {
      const uint4 *record = record_of(slice);
#pragma unroll
      for (uint32_t i = 0; i < Adder::kRecordPieces; i++)
        start_piece_copy(adder.record_copy(i), record + i * kWarpSize);
    }
    gather(team, slice.entry);
    end_copy_group();
    if (!any_lane(slice.mark & kCloses))
      gather(team + kNext, slice.next_entry);
    end_copy_group();
  }

  __device__ __forceinline__ void gather(SharedAddress to, uint32_t entry) const {
    constexpr uint32_t kPieces = sizeof(Affine<F>) / kPieceBytes;
    uint32_t member = lane() % kTeam, index = entry & ~(kNegate | kPadding);
#pragma unroll
    for (uint32_t i = 0; i < kTeam / kParts; i++) {
      const uint4 *from = points + (__shfl_sync(~0u, index, i * kParts, kTeam) * kPieces + member);
#pragma unroll
      for (uint32_t piece = 0; piece < kPieces; piece += kTeam)
        if (piece + member < kPieces)
          start_piece_copy(to + i * kPitch + piece * kPieceBytes, from + piece);
    }
  }
};

// The grid is one wave of blocks, whose warps share the chains evenly.
template <class F>
__global__ __launch_bounds__(kCurveThreads, kBlocks) void walk_chains(Chains chains,
                                                                      kiln_ptr points) {
#if KILN_HAS_CHAINS
  uint32_t slices = chains.starts[chains.rows], length = chains.length;
  uint32_t total = (slices + length - 1) / length, warps = gridDim.x * kWarps;
  auto first_chain = [=](uint32_t w) { return w * (total / warps) + w * (total % warps) / warps; };
  uint32_t first_warp = blockIdx.x * kWarps, warp = uniform(threadIdx.x / kWarpSize);
  if (first_chain(first_warp) == first_chain(first_warp + kWarps))
    return;
  uint32_t low = uniform(first_chain(first_warp + warp) * length);
  uint32_t high = uniform(min(first_chain(first_warp + warp + 1) * length, slices));

  const Walker<F> walker(chains, points, shared_address(dynamic_shared()));
#pragma unroll 1
  for (uint32_t round = 0; round < length; round++) {
    // The blocks of a multiprocessor invert on different schedulers.
    if (round > 0)
      walker.adder.invert(warp, (round + blockIdx.x * kBlocks / gridDim.x) % kWarps);
    // The last chain may be short.
    if (uint32_t first = low + round; first < high) {
      uint32_t count = (high - first + length - 1) / length;
      bool back = round % 2;
      walker.walk(back ? first + (count - 1) * length : first, back ? -length : length, count);
    }
  }
#else
  __trap();
#endif
}

template <class F> int launch_walk(kiln_stream stream, const Chains &chains, kiln_ptr points) {
  Grid grid{kBlocks * stream.multiprocessors, kCurveThreads, Walker<F>::kSharedBytes};
  return launch(stream, grid, walk_chains<F>, chains, points);
}

} // namespace

int kiln::sum_segments(kiln_stream stream, int group, const Chains &chains, kiln_ptr points) {
  return KILN_FOR_GROUP(group, launch_walk)(stream, chains, points);
}
