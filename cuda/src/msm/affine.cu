// Sums whole tasks in affine coordinates. A block takes adjacent rows, and its warps take those in
// turn. Round i visits the rows that have an entry i, in the reverse order of the round before. So
// one visit finishes the addition of entry i, and prepares that of entry i + 1. A row's sums
// replace its record, which leaves each at its task's place.
#include "async_copy.cuh"
#include "curve/affine_adder.cuh"
#include "msm/scratch.cuh"

using namespace kiln;

namespace kiln {

// The two kinds of row that a kernel may sum.
struct TaskRows : AffineTasks {
  static constexpr uint32_t kSpacing = 1; // between the entries of adjacent places
  static constexpr bool kTurns = false;   // whether a sum is multiplied by w before each addition

  __device__ uint32_t first_row(uint32_t block) const {
    return order->first_rows[first_block + block];
  }
  __device__ uint32_t rows_with(uint32_t entry) const { return order->rows[entry]; }
  __device__ uint32_t start_of(uint32_t entry) const { return order->starts[entry]; }

  template <class F> __device__ const Affine<F> *term(uint32_t index) const {
    bool copied = index >= count;
    return as<Affine<F>>(copied ? copies : points) + (copied ? index - count : index);
  }
};

// A task for each cell, whose entries are the places of its three buckets.
struct CellRows {
  static constexpr uint32_t kSpacing = Kite::kTurns;
  static constexpr bool kTurns = true;

  const uint32_t *entries;
  uint32_t rows;
  kiln_ptr sums;

  __device__ uint32_t first_row(uint32_t block) const { return uint64_t(rows) * block / gridDim.x; }
  __device__ uint32_t rows_with(uint32_t entry) const { return entry < Kite::kTurns ? rows : 0; }
  __device__ uint32_t start_of(uint32_t entry) const { return entry; }

  template <class F> __device__ const Affine<F> *term(uint32_t index) const {
    return as<Affine<F>>(sums) + index;
  }
};

} // namespace kiln

namespace {

constexpr uint32_t kWarps = kCurveThreads / kWarpSize;

// This many lanes copy a point together. With one, G1 is a quarter slower on an H100.
[[maybe_unused]] constexpr uint32_t kTeam = 4;

// A lane's view of a row, in one round.
struct Visit {
  uint32_t row, entry, next_entry;
};

// One warp's visits. Every lane makes every call.
template <class F, class Rows> class Walker {
  using Adder = AffineAdder<F>;
  static constexpr uint32_t kParts = Adder::Lanes::kLanes, kWidth = kWarpSize / kParts;
  static constexpr uint32_t kRecordPieces = kWarpSize * Adder::kRecordPieces; // of a row
  static_assert(kRecordPieces * kPieceBytes == kWidth * sizeof(Affine<F>));

  // After the adder's shared memory come the points of two entries, padded to set neighbours in
  // different banks.
  static constexpr uint32_t kPitch = sizeof(Affine<F>) + kParts * kPieceBytes;
  static constexpr uint32_t kNext = kWarps * kWidth * kPitch;

  const Rows &rows;
  uint4 *records;
  SharedAddress term; // this lane's part of its point
  SharedAddress team; // where this lane's first piece of its team's first point goes
  // Of the round: where its diagonal and the next one start, and the first row that ends in it.
  uint32_t start, next_start, first_ending;

public:
  static constexpr uint32_t kSharedBytes = Adder::kSharedBytes + 2 * kNext;
  Adder adder;

  __device__ __forceinline__ Walker(const Rows &rows, kiln_ptr sums, SharedAddress memory)
      : rows(rows), records(as<uint4>(sums)), adder(memory) {
    uint32_t t = threadIdx.x, first_point = memory + Adder::kSharedBytes;
    term = kept(first_point + t / kParts * kPitch + t % kParts * sizeof(Fp));
    team = kept(first_point + t / kTeam * (kTeam / kParts) * kPitch + t % kTeam * kPieceBytes);
  }

  // Visits `count` rows, `stride` apart. Each one's data is fetched during the visit before, and
  // its entries a visit earlier still. Read at the top of the loop, those would be waited for at
  // once.
  __device__ __forceinline__ void walk(uint32_t round, uint32_t row, uint32_t stride,
                                       uint32_t count) {
    start = rows.start_of(round), next_start = rows.start_of(round + 1);
    first_ending = rows.rows_with(round + 1);
    Visit visit = read(row), following = read(row + (count > 1 ? stride : 0));
    fetch(visit);
#pragma unroll 1
    while (count--) {
      auto advance = [&] {
        __syncwarp();
        visit = following;
        if (count)
          fetch(visit);
        following = read(visit.row + (count > 1 ? stride : 0));
      };
      await_copy_groups<1>();
      __syncwarp();
      AffineSum sum = __builtin_expect(opens(), 0)
                          ? Adder::start(term, visit.entry, visit.entry & kAbsent)
                          : adder.finish(term, visit.entry);
      await_copy_groups<0>();
      __syncwarp();
      uint4 *record = record_of(visit);
      if (__builtin_expect(ends(visit), 0)) {
        Adder::store(reinterpret_cast<Affine<F> *>(record - lane()) + lane() / kParts, sum);
        advance();
      } else {
        if (Rows::kTurns)
          adder.turn(sum);
        adder.prepare(record, sum, term + kNext, visit.next_entry, visit.next_entry & kAbsent);
        advance();
        adder.commit(record);
      }
    }
  }

private:
  static __device__ __forceinline__ uint32_t lane() { return threadIdx.x % kWarpSize; }

  __device__ __forceinline__ bool opens() const { return any_lane(start == 0); }
  __device__ __forceinline__ bool ends(const Visit &visit) const {
    return any_lane(visit.row >= first_ending);
  }

  __device__ __forceinline__ Visit read(uint32_t row) const {
    uint32_t at = (row * kWidth + lane() / kParts) * Rows::kSpacing;
    return {row, __ldcg(rows.entries + (start + at)),
            __ldcg(rows.entries + ((row < first_ending ? next_start : start) + at))};
  }

  // This lane's first piece.
  __device__ __forceinline__ uint4 *record_of(const Visit &visit) const {
    return records + (visit.row * kRecordPieces + lane());
  }

  // Starts two groups of copies: what finishing needs, and then what preparing does.
  __device__ __forceinline__ void fetch(const Visit &visit) const {
    if (!opens()) {
      const uint4 *record = record_of(visit);
#pragma unroll
      for (uint32_t i = 0; i < Adder::kRecordPieces; i++)
        start_piece_copy(adder.record_copy(i), record + i * kWarpSize);
    }
    gather(team, visit.entry);
    end_copy_group();
    if (!ends(visit))
      gather(team + kNext, visit.next_entry);
    end_copy_group();
  }

  __device__ __forceinline__ void gather(SharedAddress to, uint32_t entry) const {
    constexpr uint32_t kPieces = sizeof(Affine<F>) / kPieceBytes;
    uint32_t member = lane() % kTeam;
    auto own = reinterpret_cast<kiln_ptr>(rows.template term<F>(entry & ~(kNegate | kAbsent)));
#pragma unroll
    for (uint32_t i = 0; i < kTeam / kParts; i++) {
      const uint4 *from = as<uint4>(__shfl_sync(~0u, own, i * kParts, kTeam)) + member;
#pragma unroll
      for (uint32_t piece = 0; piece < kPieces; piece += kTeam)
        if (piece + member < kPieces)
          start_piece_copy(to + i * kPitch + piece * kPieceBytes, from + piece);
    }
  }
};

// The grid is one wave of blocks.
template <class F, class Rows>
__global__ __launch_bounds__(kCurveThreads, kAffineBlocks) void sum_rows(Rows rows, kiln_ptr sums) {
#if KILN_HAS_AFFINE_SUMS
  // Lane 0's value. The compiler knows that a branch on it keeps the warp together.
  auto uniform = [](uint32_t value) { return __shfl_sync(~0u, value, 0); };
  uint32_t low = rows.first_row(blockIdx.x), high = rows.first_row(blockIdx.x + 1);
  uint32_t warp = uniform(threadIdx.x / kWarpSize);
  Walker<F, Rows> walker(rows, sums, shared_address(dynamic_shared()));
#pragma unroll 1
  for (uint32_t round = 0, end; low < (end = min(high, rows.rows_with(round))); round++) {
    // The blocks of a multiprocessor invert on different schedulers.
    if (round > 0)
      walker.adder.invert(warp, (round + blockIdx.x * kAffineBlocks / gridDim.x) % kWarps);
    if (uint32_t first = low + warp; first < end) {
      uint32_t count = (end - first + kWarps - 1) / kWarps;
      bool back = round % 2;
      walker.walk(round, back ? first + (count - 1) * kWarps : first, back ? -kWarps : kWarps,
                  count);
    }
  }
#else
  __trap();
#endif
}

template <class Rows>
int launch_rows(kiln_stream stream, int group, const Rows &rows, kiln_ptr sums) {
  KILN_TRY(require_bls12_381(stream));
  bool g1 = group == KILN_G1;
  Grid grid{affine_blocks(stream), kCurveThreads,
            g1 ? Walker<Fp, Rows>::kSharedBytes : Walker<Fp2, Rows>::kSharedBytes};
  return launch(stream, grid, g1 ? sum_rows<Fp, Rows> : sum_rows<Fp2, Rows>, rows, sums);
}

} // namespace

int kiln::sum_affine_tasks(kiln_stream stream, int group, const AffineTasks &tasks, kiln_ptr sums) {
  return launch_rows(stream, group, TaskRows{tasks}, sums);
}

int kiln::sum_affine_cells(kiln_stream stream, int group, const Scratch &scratch, kiln_ptr cells) {
  uint32_t rows = scratch.tasks.shape.buckets / Kite::kTurns / row_width(group);
  return launch_rows(stream, group, CellRows{scratch.tasks.places, rows, scratch.affine_sums},
                     cells);
}
