// The pieces of a kite's lines, as tasks for affine sums. All have the same length, which absent
// entries fill at the kite's edge. A warp's worth that lies wholly beyond the edge has no places.
#include "msm/scratch.cuh"

using namespace kiln;

namespace {

// A thread to a piece. The warps count the places that they take in order->heads[0].
__global__ void list_pieces(LineTasks tasks, Lines lines, uint32_t depth) {
  uint32_t across = ceil_div(lines.count, kWarpSize) * kWarpSize, lane = threadIdx.x % kWarpSize;
  uint32_t line = thread_index() % across + 1, row = thread_index() / across;
  uint32_t first = row % depth * lines.piece_length, axis = row / depth % 2, set = row / depth / 2;
  if (thread_index() >= tasks.most)
    return;
  uint32_t length = line <= lines.count ? lines.length(axis, line) : 0, place = 0;
  bool takes_places = __any_sync(~0u, first < length);
  if (takes_places && lane == 0)
    place = atomicAdd(tasks.order->heads, kWarpSize);
  place = __shfl_sync(~0u, place, 0) + lane;
  if (line <= lines.count)
    tasks.places[row * lines.count + line - 1] = first < length ? place : kAbsent;
  for (uint32_t i = 0; takes_places && i < lines.piece_length; i++)
    tasks.diagonals[i * tasks.most + place] =
        first + i < length ? set * lines.cells + lines.cell(axis, line, first + i) : kAbsent;
}

__global__ void share_pieces(LineTasks tasks, uint32_t length, uint32_t width, uint32_t blocks) {
  Order &order = *tasks.order;
  uint32_t rows = order.heads[0] / width, i = thread_index();
  if (i < length)
    order.rows[i] = rows, order.starts[i] = i * tasks.most;
  if (i <= blocks)
    order.first_rows[i] = uint64_t(rows) * i / blocks;
}

} // namespace

int kiln::order_pieces(kiln_stream stream, int group, const LineTasks &tasks, const Lines &lines) {
  constexpr uint32_t kThreads = 256;
  uint32_t blocks = affine_blocks(stream);
  KILN_TRY(kiln_fill(stream, address_of(tasks.order), 0, sizeof(Order)));
  KILN_TRY(
      launch(stream, cover(tasks.most, kThreads), list_pieces, tasks, lines, lines.first_pieces()));
  return launch(stream, cover(blocks + 1, kThreads), share_pieces, tasks, lines.piece_length,
                row_width(group), blocks);
}
