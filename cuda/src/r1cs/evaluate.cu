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
  tile.prepare(values);
  __syncthreads();
  tile.sum_short_rows(values, block, witness);
  __syncthreads();
  tile.sum_long_rows(values, block, witness);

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

__device__ __forceinline__ void prefetch([[maybe_unused]] const Fr *value) {
#ifdef __CUDACC__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(value)));
#endif
}

template <uint32_t LogCells>
__global__ void __launch_bounds__(kTileThreads, kResidentBlocks)
    product_rule(Fr *da, const Fr *db, Tiling<LogCells> tiling, kiln_block a, kiln_block b,
                 Witness witness) {
  __shared__ typename Tile<LogCells>::Values a_values, b_values;
  Tile<LogCells> tile(tiling, a);
  tile.prepare(a_values);
  tile.prepare(b_values);
  // The derivatives are fetched while the rows are summed.
#pragma unroll
  for (uint32_t first = 0; first < tile.kCells; first += kTileThreads) {
    if (Cell cell = tile.cell(first + threadIdx.x); tile.has(cell)) {
      uint32_t i = tile.index(cell);
      prefetch(da + i);
      prefetch(db + i);
    }
  }
  __syncthreads();
  tile.sum_short_rows(a_values, a, witness);
  tile.sum_short_rows(b_values, b, witness);
  __syncthreads();
  tile.sum_long_rows(a_values, a, witness);
  tile.sum_long_rows(b_values, b, witness);

#pragma unroll 1
  for (uint32_t first = 0; first < tile.kCells; first += kTileThreads) {
    Cell cell = tile.cell(first + threadIdx.x);
    if (!tile.has(cell))
      continue;
    uint32_t i = tile.index(cell);
    Fr x = da[i], y = db[i];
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
int launch_product_rule(kiln_stream stream, Fr *da, const Fr *db, kiln_block a, kiln_block b,
                        Witness witness) {
  Tiling<LogCells> tiling(a);
  return launch(stream, tiling.grid(), product_rule<LogCells>, da, db, tiling, a, b, witness);
}

bool large_tiles_fit(kiln_stream stream) {
  return blocks_fit(stream, kResidentBlocks, 2 * sizeof(Tile<kMostLogCells - 1>::Values));
}

} // namespace

int kiln_evaluate(kiln_stream stream, kiln_ptr values, uint32_t reversal, kiln_block block,
                  kiln_ptr wide, kiln_ptr bits) {
  auto launcher = block.truth_tables        ? evaluate_by_tables
                  : large_tiles_fit(stream) ? launch_evaluate<kMostLogCells>
                                            : launch_evaluate<kMostLogCells - 1>;
  return launcher(stream, as<Fr>(values), reversal, block, {as<Fr>(wide), as<uint32_t>(bits)});
}

// It has a tile for each matrix, so they are half as large.
int kiln_product_rule(kiln_stream stream, kiln_ptr da, kiln_ptr db, kiln_block a, kiln_block b,
                      kiln_ptr wide, kiln_ptr bits) {
  auto launcher = a.truth_tables            ? product_rule_by_tables
                  : large_tiles_fit(stream) ? launch_product_rule<kMostLogCells - 1>
                                            : launch_product_rule<kMostLogCells - 2>;
  return launcher(stream, as<Fr>(da), as<Fr>(db), a, b, {as<Fr>(wide), as<uint32_t>(bits)});
}
