// Constraint evaluation from a compact witness.
#include "r1cs/small.cuh"
#include "r1cs/tile.cuh"
#include "r1cs/truth_tables.cuh"

using namespace kiln;

namespace {

// Either kernel has the registers for four blocks to a multiprocessor, and about 36 KiB of tiles,
// or half that on a card which could not hold four such blocks.
constexpr uint32_t kMostLogCells = 10, kResidentBlocks = 4;

template <uint32_t LogCells>
__global__ void __launch_bounds__(kTileThreads, kResidentBlocks)
    evaluate(Fr *out, uint32_t reversal, Tiling<LogCells> tiling, kiln_block block,
             Witness witness) {
  __shared__ typename Tile<LogCells>::Values values;
  Tile<LogCells> tile(tiling, block);
  tile.sum_rows(values, block, witness);

  // Two threads write a value, so that a store fills whole sectors even when it is scattered.
  uint32_t half = threadIdx.x % 2;
#pragma unroll
  for (uint32_t first = 0; first < tile.kCells; first += kTileThreads / 2) {
    Cell cell = tile.cell(first + threadIdx.x / 2);
    if (!tile.has(cell))
      continue;
    uint32_t index = reversal ? reverse_bits(tile.index(cell), reversal) : tile.index(cell);
    reinterpret_cast<uint4 *>(out + index)[half] = tile.half(values, cell, half);
  }
}

template <uint32_t LogCells>
__global__ void __launch_bounds__(kTileThreads, kResidentBlocks)
    fold_rows(Fr *out, Folded fold, Tiling<LogCells> tiling, kiln_block block, Witness witness) {
  __shared__ typename Tile<LogCells>::Values values;
  Tile<LogCells> tile(tiling, block);
  tile.sum_rows(values, block, witness);
#pragma unroll 1
  for (uint32_t first = 0; first < tile.kCells; first += kTileThreads) {
    if (Cell cell = tile.cell(first + threadIdx.x); tile.has(cell))
      fold.add(out, tile.index(cell), fold.weigh(tile.get(values, cell)));
  }
}

__device__ __forceinline__ void prefetch([[maybe_unused]] const Fr *value) {
#ifdef __CUDACC__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(value)));
#endif
}

template <uint32_t LogCells, class Fold>
__global__ void __launch_bounds__(kTileThreads, kResidentBlocks)
    product_rule(Fr *da, const Fr *db, Fold fold, Tiling<LogCells> tiling, kiln_block a,
                 kiln_block b, Witness witness) {
  __shared__ typename Tile<LogCells>::Values a_values, b_values;
  const bool b_is_ones = is_ones<Fold>(b);
  Tile<LogCells> tile(tiling, a);
  tile.prepare(a_values);
  tile.prepare(b_values);
  // The derivatives are fetched while the rows are summed.
#pragma unroll
  for (uint32_t first = 0; first < tile.kCells; first += kTileThreads) {
    if (Cell cell = tile.cell(first + threadIdx.x); tile.has(cell) && fold.has(tile.index(cell))) {
      uint32_t i = tile.index(cell);
      prefetch(da + i);
      prefetch(db + fold.place(i));
    }
  }
  __syncthreads();
  tile.sum_short_rows(a_values, a, witness);
  if (!b_is_ones)
    tile.sum_short_rows(b_values, b, witness);
  __syncthreads();
  tile.sum_long_rows(a_values, a, witness);
  tile.sum_long_rows(b_values, b, witness);

#pragma unroll 1
  for (uint32_t first = 0; first < tile.kCells; first += kTileThreads) {
    Cell cell = tile.cell(first + threadIdx.x);
    if (!tile.has(cell) || !fold.has(tile.index(cell)))
      continue;
    uint32_t i = tile.index(cell);
    Fr x = da[i], y = fold.weigh(db[fold.place(i)]);
    if (b_is_ones) {
      da[i] = x + y * tile.get(a_values, cell);
      continue;
    }
    Small small_a = Small::of(tile.get(a_values, cell));
    Small small_b = Small::of(tile.get(b_values, cell));
    if (small_a.fits() && small_b.fits())
      da[i] = combine(small_b, x, small_a, y);
    else
      da[i] = x * tile.get(b_values, cell) + y * tile.get(a_values, cell);
  }
}

template <uint32_t LogCells>
int launch_evaluate(kiln_stream stream, Fr *out, uint32_t reversal, kiln_block block,
                    Witness witness) {
  Tiling<LogCells> tiling(block);
  return launch(stream, tiling.grid(), evaluate<LogCells>, out, reversal, tiling, block, witness);
}

template <uint32_t LogCells>
int launch_fold(kiln_stream stream, Fr *out, Folded fold, kiln_block block, Witness witness) {
  Tiling<LogCells> tiling(block);
  return launch(stream, tiling.grid(), fold_rows<LogCells>, out, fold, tiling, block, witness);
}

template <uint32_t LogCells, class Fold>
int launch_product_rule(kiln_stream stream, Fr *da, const Fr *db, Fold fold, kiln_block a,
                        kiln_block b, Witness witness) {
  Tiling<LogCells> tiling(a);
  return launch(stream, tiling.grid(), product_rule<LogCells, Fold>, da, db, fold, tiling, a, b,
                witness);
}

bool large_tiles_fit(kiln_stream stream) {
  return blocks_fit(stream, kResidentBlocks, 2 * sizeof(Tile<kMostLogCells - 1>::Values));
}

// It has a tile for each matrix, so they are half as large.
template <class Fold>
int apply_product_rule(kiln_stream stream, kiln_ptr da, kiln_ptr db, Fold fold, kiln_block a,
                       kiln_block b, kiln_witness witness) {
  auto launcher = a.truth_tables            ? product_rule_by_tables<Fold>
                  : large_tiles_fit(stream) ? launch_product_rule<kMostLogCells - 1, Fold>
                                            : launch_product_rule<kMostLogCells - 2, Fold>;
  return launcher(stream, as<Fr>(da), as<Fr>(db), fold, a, b, Witness{witness});
}

} // namespace

int kiln_evaluate(kiln_stream stream, kiln_ptr values, uint32_t reversal, kiln_block block,
                  kiln_witness witness) {
  auto launcher = block.truth_tables        ? evaluate_by_tables
                  : large_tiles_fit(stream) ? launch_evaluate<kMostLogCells>
                                            : launch_evaluate<kMostLogCells - 1>;
  return launcher(stream, as<Fr>(values), reversal, block, Witness{witness});
}

int kiln_fold_rows(kiln_stream stream, kiln_ptr values, kiln_fold fold, kiln_block block,
                   kiln_witness witness) {
  auto launcher = block.truth_tables        ? fold_by_tables
                  : large_tiles_fit(stream) ? launch_fold<kMostLogCells>
                                            : launch_fold<kMostLogCells - 1>;
  return launcher(stream, as<Fr>(values), Folded{fold}, block, Witness{witness});
}

int kiln_product_rule(kiln_stream stream, kiln_ptr da, kiln_ptr db, kiln_block a, kiln_block b,
                      kiln_witness witness) {
  return apply_product_rule(stream, da, db, Unfolded{}, a, b, witness);
}

int kiln_folded_product_rule(kiln_stream stream, kiln_ptr da, kiln_ptr db, kiln_fold fold,
                             kiln_block a, kiln_block b, kiln_witness witness) {
  return apply_product_rule(stream, da, db, Folded{fold}, a, b, witness);
}
