// A thread block evaluates a tile, some rows of some instances, into shared memory.
//
// Neighbouring lanes take the same row of different instances, so they read the same terms and
// do not diverge, however unequal the rows are. The tile is then read along its rows, which are
// adjacent in global memory.
#pragma once

#include "r1cs/terms.cuh"

namespace kiln {

constexpr uint32_t kLogLanes = 5, kLanes = 1 << kLogLanes, kWarps = 8;
constexpr uint32_t kTileThreads = kLanes * kWarps;

// A row of more terms than this is shared out among the warps. On one warp, SHA-256's rows of a
// thousand terms would keep each launch waiting long after its other rows are done.
constexpr uint32_t kLongRow = 32;

// How a circuit's block is cut into tiles of 2^LogCells values. A tile is as wide as a warp,
// unless the block has too few instances.
template <uint32_t LogCells> struct Tiling {
  uint32_t log_width = 0, tiles_down, tiles;

  explicit Tiling(const kiln_block &block) {
    while (log_width < kLogLanes && 1u << log_width < block.instance_count)
      log_width++;
    tiles_down = ceil_div(block.rows, 1u << (LogCells - log_width));
    tiles = tiles_down * ceil_div(block.instance_count, 1u << log_width);
  }

  Grid grid() const { return {tiles, kTileThreads}; }
};

// A place in a tile. Each column is an instance.
struct Cell {
  uint32_t row, column;
};

// The tile of this block of threads.
template <uint32_t LogCells> class Tile {
public:
  static constexpr uint32_t kCells = 1 << LogCells, kCellsPerThread = kCells / kTileThreads;

  // The shared memory for one matrix. A value is stored as two halves of 16 bytes. Columns lie
  // an odd number of halves apart, and the two halves of a value 4 modulo 8 apart, so that
  // neither access by row nor by column has bank conflicts.
  struct Values {
    uint4 halves[2][kCells + kLanes + 4];
    uint32_t long_count;
    uint16_t long_rows[kCells];
  };

  __device__ __forceinline__ Tile(Tiling<LogCells> tiling, const kiln_block &block)
      : log_width(tiling.log_width), log_height(LogCells - log_width),
        first_row(blockIdx.x % tiling.tiles_down << log_height),
        first_instance(blockIdx.x / tiling.tiles_down << log_width),
        rows(min(1u << log_height, block.rows - first_row)),
        columns(min(1u << log_width, block.instance_count - first_instance)),
        instances(as<Instance>(block.instances) + first_instance),
        column(threadIdx.x & ((1u << log_width) - 1)),
        instance(instances[min(column, columns - 1)]) {}

  // Every thread calls this, or its steps with the same barriers.
  __device__ __forceinline__ void sum_rows(Values &values, const kiln_block &matrix,
                                           Witness witness) const {
    prepare(values);
    __syncthreads();
    sum_short_rows(values, matrix, witness);
    __syncthreads();
    sum_long_rows(values, matrix, witness);
  }

  __device__ __forceinline__ void prepare(Values &values) const {
    if (threadIdx.x == 0)
      values.long_count = 0;
  }

  __device__ __forceinline__ void sum_short_rows(Values &values, const kiln_block &matrix,
                                                 Witness witness) const {
    uint32_t row = (threadIdx.x >> log_width) * kCellsPerThread;
    if (row >= rows || column >= columns)
      return;
    Terms terms(matrix, witness, instance, first_instance + column);
    uint32_t first = row_start(matrix, row);
#pragma unroll 1
    for (uint32_t last = min(row + kCellsPerThread, rows); row < last; row++) {
      uint32_t end = row_start(matrix, row + 1);
      bool is_long = end - first > kLongRow;
      if (is_long && column == 0)
        values.long_rows[atomicAdd(&values.long_count, 1)] = row;
      set(values, {row, column}, terms.sum(first, is_long ? first : end));
      first = end;
    }
  }

  // Each warp sums a slice of the row, and they add their sums in turn. If the tile is narrower
  // than a warp, a warp takes several rows at once. The values may be read on return.
  __device__ __forceinline__ void sum_long_rows(Values &values, const kiln_block &matrix,
                                                Witness witness) const {
    uint32_t warp = threadIdx.x / kLanes, place = threadIdx.x % kLanes >> log_width;
    for (uint32_t done = 0; done < values.long_count; done += kLanes >> log_width) {
      bool busy = done + place < values.long_count && column < columns;
      Cell cell = {busy ? values.long_rows[done + place] : 0u, column};
      Fr slice = Fr::zero();
      if (busy)
        slice =
            Terms(matrix, witness, instance, first_instance + column)
                .slice(row_start(matrix, cell.row), row_start(matrix, cell.row + 1), warp, kWarps);
#pragma unroll 1
      for (uint32_t turn = 0; turn < kWarps; turn++) {
        if (busy && turn == warp)
          set(values, cell, get(values, cell) + slice);
        __syncthreads();
      }
    }
  }

  // Numbers the cells in the order of global memory.
  __device__ __forceinline__ Cell cell(uint32_t number) const {
    return {number & ((1u << log_height) - 1), number >> log_height};
  }

  // Tiles at the edges of a block have cells that are outside it.
  __device__ __forceinline__ bool has(Cell cell) const {
    return cell.row < rows && cell.column < columns;
  }

  // The cell's row of the domain.
  __device__ __forceinline__ uint32_t index(Cell cell) const {
    return instances[cell.column].first_row + first_row + cell.row;
  }

  __device__ __forceinline__ uint4 half(const Values &values, Cell cell, uint32_t which) const {
    return values.halves[which][offset(cell)];
  }

  __device__ __forceinline__ Fr get(const Values &values, Cell cell) const {
    uint4 low = half(values, cell, 0), high = half(values, cell, 1);
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  }

private:
  const uint32_t log_width, log_height, first_row, first_instance, rows, columns;
  const Instance *const instances;
  // What this thread evaluates.
  const uint32_t column;
  const Instance instance;

  __device__ __forceinline__ uint32_t offset(Cell cell) const {
    return (cell.column << log_height) + cell.column + cell.row;
  }

  __device__ __forceinline__ void set(Values &values, Cell cell, const Fr &x) const {
    values.halves[0][offset(cell)] = {x.w[0], x.w[1], x.w[2], x.w[3]};
    values.halves[1][offset(cell)] = {x.w[4], x.w[5], x.w[6], x.w[7]};
  }

  __device__ __forceinline__ uint32_t row_start(const kiln_block &matrix, uint32_t row) const {
    return matrix.row_start ? as<uint32_t>(matrix.row_start)[first_row + row] : 0;
  }
};

} // namespace kiln
