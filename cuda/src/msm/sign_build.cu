// Sign tables from points and back, in place, by affine sums and differences.
#include <initializer_list>

#include "msm/sign_table.cuh"

using namespace kiln;

namespace {

// Tuples that share an inversion. A thread's stack holds a field element for each.
template <class F> constexpr uint32_t kSharing = 576 / sizeof(F);

constexpr uint32_t kNowhere = ~0u;

// In every tuple, entries a and b give a + b and a - b, which may replace them.
struct Butterfly {
  uint32_t a, b, sum, difference;
};

// That of the slopes of both results. It is never zero.
template <class F>
__device__ __forceinline__ F denominator(const Affine<F> &a, const Affine<F> &b) {
  if (a.is_identity() || b.is_identity())
    return F::one();
  F run = b.x - a.x;
  return run.is_zero() ? a.y + a.y : run;
}

// a + b, given the inverse of their denominator.
template <class F>
__device__ __forceinline__ Affine<F> plus(const Affine<F> &a, const Affine<F> &b,
                                          const F &inverted) {
  auto product = Xyzz<F>::product;
  if (b.is_identity())
    return a;
  if (a.is_identity())
    return b;
  F rise = b.y - a.y;
  if ((b.x - a.x).is_zero()) {
    if (!rise.is_zero())
      return {};
    F xx = product(a.x, a.x);
    rise = xx + xx + xx;
  }
  F slope = product(rise, inverted), x = product(slope, slope) - a.x - b.x;
  return {x.reduced(), (product(slope, a.x - x) - a.y).reduced()};
}

// Montgomery's trick: before[i] is the product of the denominators before tuple i's.
template <class F> KILN_CURVE_KERNEL(F) combine(SignTable table, Butterfly butterfly) {
  auto product = Xyzz<F>::product;
  uint32_t first = thread_index() * kSharing<F>;
  if (first >= table.tuples)
    return;
  int count = min(kSharing<F>, table.tuples - first);
  auto entry = [&](int i, uint32_t number) { return table.at<F>(table.place(first + i, number)); };

  F before[kSharing<F>], all = F::one();
#pragma unroll 1
  for (int i = 0; i < count; i++) {
    before[i] = all;
    all = product(all, denominator(*entry(i, butterfly.a), *entry(i, butterfly.b)));
  }
  F remaining = inverse(all);
#pragma unroll 1
  for (int i = count - 1; i >= 0; i--) {
    Affine<F> a = *entry(i, butterfly.a), b = *entry(i, butterfly.b);
    F inverted = product(remaining, before[i]);
    remaining = product(remaining, denominator(a, b));
#pragma unroll 1
    for (int negated = 0; negated < 2; negated++) {
      uint32_t result = negated ? butterfly.difference : butterfly.sum;
      if (result != kNowhere)
        *entry(i, result) = plus(a, b, inverted);
      b.y = (-b.y).reduced();
    }
  }
}

int apply(kiln_stream stream, int group, SignTable table,
          std::initializer_list<Butterfly> butterflies) {
  uint32_t sharing = group == KILN_G1 ? kSharing<Fp> : kSharing<Fp2>;
  Grid grid = cover(ceil_div(table.tuples, sharing), kCurveThreads);
  for (Butterfly butterfly : butterflies)
    KILN_TRY(launch(stream, grid, KILN_FOR_GROUP(group, combine), table, butterfly));
  return cudaSuccess;
}

} // namespace

int kiln_signs_tabulate(kiln_stream stream, int group, kiln_sign_table from) {
  if (!SignTable::is_valid(from))
    return cudaErrorInvalidValue;
  SignTable table(from);
  uint64_t point_bytes = group == KILN_G1 ? sizeof(Affine<Fp>) : sizeof(Affine<Fp2>);
  if (uint32_t missing = table.tuples * table.tuple_size - table.count)
    KILN_TRY(kiln_fill(stream, table.extra, 0, missing * point_bytes));

  // Entries 0 and 1 become P0 + P1 and P0 - P1. Each is then combined with P2, or with
  // P2 - P3 and P2 + P3, which wait in entries 3 and 7.
  if (table.tuple_size == 3)
    return apply(stream, group, table, {{0, 1, 0, 1}, {1, 2, 1, 3}, {0, 2, 0, 2}});
  return apply(
      stream, group, table,
      {{0, 1, 0, 1}, {2, 3, 7, 3}, {0, 3, 4, 2}, {1, 3, 5, 3}, {0, 7, 0, 6}, {1, 7, 1, 7}});
}

// Entry 0 differs from entry 2^(j-1) in the sign of Pj alone, and from the last entry in all
// signs but P0's.
int kiln_signs_undo(kiln_stream stream, int group, kiln_sign_table from) {
  if (!SignTable::is_valid(from))
    return cudaErrorInvalidValue;
  SignTable table(from);
  for (uint32_t j = 1; j < table.tuple_size; j++)
    KILN_TRY(apply(stream, group, table, {{0, 1u << (j - 1), kNowhere, j}}));
  return apply(stream, group, table, {{0, table.entries() - 1, 0, kNowhere}});
}
