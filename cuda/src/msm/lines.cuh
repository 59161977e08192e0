// The lines along which a set of buckets is reduced.
//
// A bucket of binary digits has weight x + y * 2^column_bits, and a cell of Eisenstein digits
// x + y t. So the sums of the lines of constant x and of constant y, which cost two additions a
// cell, leave only a few thousand points to weigh. Lines are numbered from 1, on both axes, and are
// summed in pieces. Bucket 0 of binary digits is alone on the last line of constant y.
#pragma once

#include "msm/batch.cuh"

namespace kiln {

// The terms of one sum, in the levels that run for each batch.
constexpr uint32_t kFanIn = 8;

struct Lines {
  Kite kite;
  uint32_t column_bits = 0;
  uint32_t sets;
  uint32_t cells;        // of a set
  uint32_t count;        // on each axis, and the most cells in one
  uint32_t piece_length; // in cells
  uint32_t planes;       // of a set

  explicit Lines(kiln_batch batch)
      : kite{batch.side}, sets(Shape(batch).sets), piece_length(kFanIn) {
    if (batch.side) {
      cells = kite.cells(), count = batch.side / 2, planes = 32 - __builtin_clz(count);
      // Longer pieces leave less to the next level, and these still fill a card.
      piece_length <<= (count >= 1024) + (count >= 2048);
      return;
    }
    cells = 1u << (batch.bits - 1), column_bits = (batch.bits - 1) / 2, planes = batch.bits;
    count = cells >> column_bits;
    // Where the axes differ, half of the pieces are empty.
    piece_length *= count >> column_bits;
  }

  // The pieces of a line after the first level, and after the second. They are indexed by
  // [set][axis][piece][line].
  uint32_t first_pieces() const { return ceil_div(count, piece_length); }
  uint32_t pieces() const { return ceil_div(first_pieces(), kFanIn); }

  // The number of all pieces, if a line has `depth`.
  uint64_t in_all(uint32_t depth) const { return uint64_t(2 * sets) * depth * count; }

  // The cells in a line.
  __device__ uint32_t length(uint32_t axis, uint32_t line) const {
    if (kite.side)
      return min(kite.side - 2 * line, (kite.side - line) / 2) + (axis == 0);
    uint32_t columns = 1u << column_bits;
    return axis ? (line < count ? columns : 1) : (line < columns ? count : 0);
  }

  // Cell i of a line.
  __device__ uint32_t cell(uint32_t axis, uint32_t line, uint32_t i) const {
    uint32_t x = axis ? i : line, y = axis ? line : i;
    return kite.side ? kite.cell(x + axis, y) : (y << column_bits | x) & (cells - 1);
  }
};

} // namespace kiln
