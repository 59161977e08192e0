// The arrays in a batch's scratch. Most of it is two regions, which the steps take in turn: each
// reads one and writes the other.
//
//   Step        First region      Second region
//   sort        items and ends    entries
//   order       diagonals
//   sums        tiles' sums       affine sums, by place
//   cells       affine cells
//   lines       pieces, in whichever the terms are not
#pragma once

#include "curves.cuh"
#include "msm/lines.cuh"
#include "msm/slabs.cuh"
#include "msm/tasks.cuh"

// Cards of other generations lack the shared memory or the bandwidth, and get empty kernels.
#if !defined(__CUDA_ARCH__) || (__CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1100)
#define KILN_HAS_AFFINE_SUMS 1
#else
#define KILN_HAS_AFFINE_SUMS 0
#endif

namespace kiln {

struct Scratch {
  Arena arena;
  Slabs slabs;
  Tasks tasks;
  kiln_ptr tile_sums, affine_sums, affine_cells, pieces;

  Scratch(kiln_ptr base, int curve, int group, kiln_batch batch)
      : arena{base}, slabs(arena, batch), tasks{Shape(batch)}, tile_sums(base), affine_cells(base) {
    const Shape &shape = tasks.shape;
    Lines lines(batch);
    uint64_t sum = sum_bytes(curve, group), affine = batch.affine ? sum / 2 : 0;
    uint64_t piece_bytes = batch.affine_lines ? 0 : sum * lines.in_all(lines.first_pieces());
    bool has_cells = batch.affine && batch.side;

    uint64_t diagonals = shape.entries + kLengths * kWarpSize;
    uint64_t first_bytes = std::max({arena.next - base, sum * shape.most_tiles,
                                     batch.affine ? sizeof(uint32_t) * diagonals : 0,
                                     has_cells ? affine * shape.sets * lines.cells : piece_bytes});
    uint64_t second_bytes =
        std::max({sizeof(uint32_t) * shape.entries, affine * (shape.most_tasks() + kWarpSize),
                  has_cells ? piece_bytes : 0});
    arena = {base};
    arena.take<char>(first_bytes);
    affine_sums = address_of(arena.take<char>(second_bytes));
    pieces = has_cells ? affine_sums : base;

    tasks.entries = as<uint32_t>(affine_sums);
    tasks.diagonals = batch.affine ? as<uint32_t>(base) : nullptr;
    tasks.begins = arena.take<uint32_t>(shape.copies * shape.buckets + 1);
    tasks.order = arena.take<Order>(1);
    tasks.long_buckets = arena.take<LongBucket>(std::min(shape.buckets, shape.most_tiles));
    tasks.owners = arena.take<uint32_t>(shape.most_tiles);
    tasks.places = arena.take<uint32_t>(batch.affine ? shape.buckets : shape.most_tasks());
  }
};

// The first level of affine lines, with the arrays of tasks.cuh.
struct LineTasks {
  uint32_t most; // places
  Order *order;
  uint32_t *places, *diagonals; // each piece has a place, or kAbsent
  kiln_ptr sums, pieces;        // by place, and after the second level

  LineTasks(Arena &arena, int curve, int group, const Lines &lines)
      : most(2 * lines.sets * lines.first_pieces() * ceil_div(lines.count, kWarpSize) * kWarpSize),
        order(arena.take<Order>(1)), places(arena.take<uint32_t>(most)),
        diagonals(arena.take<uint32_t>(most * lines.piece_length)),
        sums(address_of(arena.take<char>(most * sum_bytes(curve, group) / 2))),
        pieces(
            address_of(arena.take<char>(lines.in_all(lines.pieces()) * sum_bytes(curve, group)))) {}
};

int order_pieces(kiln_stream stream, int group, const LineTasks &tasks, const Lines &lines);

// Tasks whose entries lie in diagonals. Indexes from `count` on are those of the copies.
struct AffineTasks {
  const Order *order;
  const uint32_t *entries;
  uint32_t first_block; // of a share
  uint32_t count;
  kiln_ptr points, copies;
};

// These two make affine sums, which only BLS12-381 has. The second joins each cell's three buckets.
int sum_affine_tasks(kiln_stream stream, int group, const AffineTasks &tasks, kiln_ptr sums);
int sum_affine_cells(kiln_stream stream, int group, const Scratch &scratch, kiln_ptr cells);

} // namespace kiln
