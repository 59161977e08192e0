// Bucket reduction without the serial running sum, so that it fills the card. With Eisenstein
// digits, the three buckets of each cell are first joined by Horner's rule in w. Cells are then
// summed along their lines. From those comes plane i: the sum of the cells whose weight has bit i
// set. The host computes the total of 2^i * plane i.
#include "curve/running_sum.cuh"
#include "msm/scratch.cuh"

using namespace kiln;

namespace {

// One level of sums, from src[outer][depth][width] to dst[outer][dst_depth][width]. Each takes up
// to fan_in adjacent values of the middle index. dst may be src, if the depths are equal.
struct Fold {
  kiln_ptr dst, src;
  uint32_t outer, width, depth, fan_in, dst_depth;
  bool turns = false; // whether a sum is multiplied by w before each addition
  // With a spacing, the terms are instead the cells of lines, which lie `spacing` apart in src.
  uint32_t spacing = 0;
  const uint32_t *places = nullptr; // if given, where in src each term is

  __host__ __device__ uint32_t groups() const { return (depth + fan_in - 1) / fan_in; }
  __host__ __device__ uint32_t sums() const { return outer * groups() * width; }
};

// The terms of one of a fold's sums, which is none if the fold has too few.
struct FoldTerms {
  uint32_t outer, inner, first, count;

  __device__ __forceinline__ FoldTerms(const Fold &fold, const Lines &lines, uint32_t sum)
      : outer(sum / fold.width / fold.groups()) {
    // Adjacent sums take adjacent values of the last index. But binary lines of constant y lie a
    // power of two apart, where they would meet in the cache, so there they take adjacent pieces.
    // Their empty pieces come last, so that a warp has either none or only those.
    bool along = fold.spacing && !lines.kite.side && outer % 2;
    uint32_t within = sum - outer * fold.width * fold.groups();
    uint32_t run = along ? max(1u, (1u << lines.column_bits) / fold.fan_in) : 1;
    inner = within / run % fold.width;
    first = (within / run / fold.width * run + within % run) * fold.fan_in;
    uint32_t end = fold.spacing ? lines.length(outer % 2, inner + 1) : fold.depth;
    count = outer < fold.outer && first < end ? min(end - first, fold.fan_in) : 0;
  }

  // The index of term k in src, or kAbsent.
  __device__ __forceinline__ uint32_t at(const Fold &fold, const Lines &lines, uint32_t k) const {
    if (k >= count)
      return kAbsent;
    uint32_t i = (outer * fold.depth + first + k) * fold.width + inner;
    if (fold.spacing)
      i = (outer / 2 * lines.cells + lines.cell(outer % 2, inner + 1, first + k)) * fold.spacing;
    return fold.places ? fold.places[i] : i;
  }
};

template <class Sum, bool AffineTerms> KILN_SUM_KERNEL(Sum) sum_fold(Fold fold, Lines lines) {
  using Total = typename Sum::Total;
  if constexpr (!AffineTerms || KILN_HAS_AFFINE_SUMS) {
    FoldTerms terms(fold, lines, sum_index<Sum>());
    uint32_t next = terms.at(fold, lines, 0);
    Sum sum;
#pragma unroll 1
    for (uint32_t k = 0; __any_sync(~0u, k < terms.count); k++) {
      bool wanted = next != kAbsent;
      uint32_t index = next % kAbsent;
      next = terms.at(fold, lines, k + 1);
      if constexpr (AffineTerms) {
        sum.add(as<typename Sum::Term>(fold.src) + index, false, wanted);
      } else {
        if (fold.turns && k > 0)
          sum.turn();
        sum.add(as<Total>(fold.src) + index, wanted);
      }
    }
    // Both lanes of a sum in G2 have read its first term, which this may overwrite.
    __syncwarp();
    uint32_t row = terms.outer * fold.dst_depth + terms.first / fold.fan_in;
    if (terms.outer < fold.outer)
      sum.store(as<Total>(fold.dst) + (row * fold.width + terms.inner));
  }
}

template <class Sum, bool AffineTerms = false>
int launch_fold(kiln_stream stream, const Fold &fold, const Lines &lines) {
  return launch(stream, sum_grid<Sum>(fold.sums()), sum_fold<Sum, AffineTerms>, fold, lines);
}

int fold_sums(kiln_stream stream, int group, const Fold &fold, const Lines &lines) {
  return KILN_FOR_SUM(stream, group, launch_fold)(stream, fold, lines);
}

int fold_affine_points(kiln_stream stream, int group, const Fold &fold, const Lines &lines) {
#if KILN_FILECOIN_CURVE
  auto run = group == KILN_G1 ? launch_fold<TensorG1Sum, true> : launch_fold<TensorG2Sum, true>;
  return run(stream, fold, lines);
#else
  return cudaErrorInvalidValue;
#endif
}

// Multiplies by t = 1 + w, which is -w^2.
template <class F> __device__ void multiply_by_t(Xyzz<F> &point) {
  Fp *parts = reinterpret_cast<Fp *>(&point.x);
  for (uint32_t i = 0; i < sizeof(F) / sizeof(Fp); i++)
    parts[i] = called_product(parts[i], turning_factor<F, true>());
  point.y = -point.y;
}

// One block to a plane. A line's sum is its first piece. With Eisenstein digits, a plane has lines
// of both axes: those of constant y in the block's upper half, where they are multiplied by t.
template <class F>
KILN_CURVE_KERNEL(F)
sum_planes(kiln_ptr planes, kiln_ptr pieces, Lines lines, uint32_t depth) {
  __shared__ Xyzz<F> upper_half[kCurveThreads / 2];
  uint32_t set = blockIdx.x / lines.planes, bit = blockIdx.x % lines.planes;
  uint32_t team = lines.kite.side ? kCurveThreads / 2 : kCurveThreads, axis = threadIdx.x / team;
  if (!lines.kite.side && bit >= lines.column_bits)
    axis = 1, bit -= lines.column_bits;
  const Xyzz<F> *sums = as<Xyzz<F>>(pieces) + (2 * set + axis) * depth * lines.count;
  auto line_with_bit = [=](uint32_t k) { return ((k >> bit) * 2 + 1) << bit | k % (1u << bit); };

  Xyzz<F> sum = Xyzz<F>::identity();
  // One loop serves the serial part and the tree, so the addition is compiled once.
  for (uint32_t done = 0, half = kCurveThreads / 2; half > 0;) {
    const Xyzz<F> *term = nullptr;
    if (line_with_bit(done) <= lines.count) {
      if (uint32_t line = line_with_bit(done + threadIdx.x % team); line <= lines.count)
        term = sums + (line - 1);
      done += team;
    } else {
      __syncthreads();
      if (threadIdx.x >= half && threadIdx.x < 2 * half) {
        upper_half[threadIdx.x - half] = sum;
        if (half == team)
          multiply_by_t(upper_half[threadIdx.x - half]);
      }
      __syncthreads();
      if (threadIdx.x < half)
        term = upper_half + threadIdx.x;
      half /= 2;
    }
    if (term)
      sum.add(*term);
  }
  if (threadIdx.x == 0)
    as<Xyzz<F>>(planes)[blockIdx.x] = sum.reduced();
}

// The second level of lines.
Fold fold_of_pieces(kiln_ptr dst, kiln_ptr src, const Lines &lines) {
  return {dst, src, 2 * lines.sets, lines.count, lines.first_pieces(), kFanIn, lines.pieces()};
}

// Both levels, from affine cells to tasks.pieces.
int sum_affine_lines(kiln_stream stream, int group, const LineTasks &tasks, const Lines &lines,
                     kiln_ptr cells) {
  KILN_TRY(order_pieces(stream, group, tasks, lines));
  KILN_TRY(sum_affine_tasks(stream, group, {tasks.order, tasks.diagonals, 0, kAbsent, cells},
                            tasks.sums));
  Fold second = fold_of_pieces(tasks.pieces, tasks.sums, lines);
  second.places = tasks.places;
  return fold_affine_points(stream, group, second, lines);
}

} // namespace

int EntryPoints::msm_reduce(kiln_stream stream, int group, kiln_batch batch, kiln_ptr pieces,
                            kiln_ptr buckets, kiln_ptr memory) {
  Scratch scratch(memory, stream.curve, group, batch);
  if (batch.affine_lines)
    return sum_affine_cells(stream, group, scratch, pieces);
  Lines lines(batch);
  uint32_t sets = lines.sets, depth = lines.first_pieces();
  Fold first{scratch.pieces,     buckets, 2 * sets, lines.count, lines.count,
             lines.piece_length, depth};
  first.spacing = 1;
  if (batch.affine && batch.side) {
    KILN_TRY(sum_affine_cells(stream, group, scratch, scratch.affine_cells));
    first.src = scratch.affine_cells;
  } else if (batch.affine) {
    first.src = scratch.affine_sums, first.places = scratch.tasks.places;
  } else if (batch.side) {
    constexpr uint32_t kTurns = Kite::kTurns;
    Fold cells{buckets, buckets, sets * lines.cells, 1, kTurns, kTurns, kTurns, true};
    KILN_TRY(fold_sums(stream, group, cells, lines));
    first.spacing = kTurns;
  }
  KILN_TRY((batch.affine ? fold_affine_points : fold_sums)(stream, group, first, lines));
  return fold_sums(stream, group, fold_of_pieces(pieces, scratch.pieces, lines), lines);
}

int EntryPoints::msm_planes(kiln_stream stream, int group, kiln_batch batch, kiln_ptr planes,
                            kiln_ptr pieces, kiln_ptr scratch) {
  Lines lines(batch);
  uint32_t sets = lines.sets, depth = lines.pieces();
  if (batch.affine_lines) {
    Arena arena{scratch};
    LineTasks tasks(arena, stream.curve, group, lines);
    KILN_TRY(sum_affine_lines(stream, group, tasks, lines, pieces));
    pieces = tasks.pieces;
  }
  if (depth > 1)
    KILN_TRY(fold_sums(stream, group, {pieces, pieces, 2 * sets, lines.count, depth, depth, depth},
                       lines));
  return launch(stream, {sets * lines.planes, kCurveThreads}, KILN_FOR_GROUP(group, sum_planes),
                planes, pieces, lines, depth);
}
