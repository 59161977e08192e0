// The layout of a reduction: the levels of sums that lead from the buckets to their margins.
#pragma once

#include "launch.cuh"

namespace kiln {

constexpr uint32_t kFoldBits = 3;

// Sums src[outer][2^bits][2^inner_bits] over its middle index.
struct Fold {
  kiln_ptr dst, src;
  uint32_t results, bits, inner_bits;
};

struct Margins {
  kiln_ptr column_sums, row_sums;
  uint32_t column_bits, row_bits;
};

// Lays out the levels that lead from the buckets to their margins, and calls
// level(columns, rows) for each.
template <class Level>
int fold_to_margins(uint64_t point_bytes, kiln_batch batch, kiln_ptr buckets, Arena &arena,
                    Margins &margins, Level level) {
  uint32_t bucket_bits = batch.bits - 1, count = batch.windows << bucket_bits;
  margins = {buckets, buckets, bucket_bits / 2, bucket_bits - bucket_bits / 2};
  auto next = [&](kiln_ptr &sums, uint32_t total_bits, uint32_t done, uint32_t inner_bits) {
    if (done >= total_bits)
      return Fold{};
    uint32_t bits = std::min(kFoldBits, total_bits - done), results = count >> (done + bits);
    Fold fold{address_of(arena.take<char>(results * point_bytes)), sums, results, bits, inner_bits};
    sums = fold.dst;
    return fold;
  };
  for (uint32_t done = 0; done < margins.row_bits; done += kFoldBits) {
    Fold columns = next(margins.column_sums, margins.row_bits, done, margins.column_bits);
    Fold rows = next(margins.row_sums, margins.column_bits, done, 0);
    KILN_TRY(level(columns, rows));
  }
  return cudaSuccess;
}

inline uint64_t reduce_scratch_bytes(uint64_t point_bytes, kiln_batch batch) {
  Arena arena{0};
  Margins margins;
  fold_to_margins(point_bytes, batch, 0, arena, margins, [](Fold, Fold) { return 0; });
  return arena.next;
}

} // namespace kiln
