// From tasks sorted by length to the slices and marks of chains.
#include "msm/chains.cuh"

using namespace kiln;

namespace {

constexpr uint32_t kWarps = 4, kLengths = kLongestTask + 1;

// The task at a place in the order by length, or an empty one past the end.
__device__ Task task_at(const Shape &shape, const kiln_sorted &sorted, uint32_t place) {
  if (place >= shape.tasks())
    return {};
  return {shape, as<uint32_t>(sorted.owners), as<Range>(sorted.bounds),
          as<uint32_t>(sorted.tasks)[place]};
}

// Sets longer[n] to the number of rows with more than n slices, by bisection. A row is as long as
// its first task.
__global__ void count_rows(Chains chains, uint32_t *longer, Shape shape, kiln_sorted sorted) {
  uint32_t low = 0, high = chains.rows;
  while (low < high) {
    uint32_t middle = (low + high) / 2;
    if (task_at(shape, sorted, middle * chains.width).length > threadIdx.x)
      low = middle + 1;
    else
      high = middle;
  }
  longer[threadIdx.x] = low;
}

// The slices before a row: min(row, longer[n]) of the earlier rows have a slice n.
__device__ uint32_t row_start(const uint32_t *longer, uint32_t row) {
  uint32_t sum = 0;
  for (uint32_t n = threadIdx.x % kWarpSize; n < kLengths; n += kWarpSize)
    sum += min(row, longer[n]);
  for (uint32_t flip = 1; flip < kWarpSize; flip *= 2)
    sum += __shfl_xor_sync(~0u, sum, flip);
  return sum;
}

// One warp to a row. It transposes 32 entries of each task at a time, so that both the reads and
// the writes are of adjacent words.
__global__ __launch_bounds__(kWarps *kWarpSize) void cut_rows(Chains chains, const uint32_t *longer,
                                                              Shape shape, kiln_sorted sorted) {
  __shared__ Task all_tasks[kWarps][kWarpSize];
  __shared__ uint32_t all_squares[kWarps][kWarpSize][kWarpSize + 1];
  uint32_t lane = threadIdx.x % kWarpSize, row = thread_index() / kWarpSize;
  if (row > chains.rows)
    return;
  Task *tasks = all_tasks[threadIdx.x / kWarpSize];
  auto &square = all_squares[threadIdx.x / kWarpSize];
  tasks[lane] = lane < chains.width ? task_at(shape, sorted, row * chains.width + lane) : Task{};
  uint32_t start = row_start(longer, row);
  if (lane == 0)
    chains.starts[row] = start;
  __syncwarp();

  const uint32_t *__restrict__ entries = as<uint32_t>(sorted.entries);
  for (uint32_t first = 0, length = tasks[0].length; first < length; first += kWarpSize) {
    uint32_t i = first + lane, slice = start + i, loaded[kWarpSize];
#pragma unroll
    for (uint32_t t = 0; t < kWarpSize; t++)
      loaded[t] = i < tasks[t].length ? entries[tasks[t].position(i)] : kPadding;
#pragma unroll
    for (uint32_t t = 0; t < kWarpSize; t++)
      square[t][lane] = loaded[t];
    if (i < length) {
      bool opens = i == 0 || slice % chains.length == 0;
      bool closes = i + 1 == length || (slice + 1) % chains.length == 0;
      chains.marks[slice] = chains.record(row, slice) | opens * kOpens | closes * kCloses;
    }
    __syncwarp();
    for (uint32_t k = 0; lane < chains.width && k < min(kWarpSize, length - first); k++)
      chains.slices[(start + first + k) * chains.width + lane] = square[lane][k];
    __syncwarp();
  }
}

} // namespace

// Each task is at least as long as the next row. So the rows after the first have at most
// entries / width slices.
uint64_t kiln::allocate_chains(Arena &arena, int group, kiln_batch batch, kiln_sorted &sorted) {
  Shape shape(batch);
  Chains chains(group, batch, sorted);
  uint64_t slices = 2 * shape.tile_size + shape.entries / chains.width;
  sorted.slices = address_of(arena.take<uint32_t>((slices + 1) * chains.width));
  sorted.marks = address_of(arena.take<uint32_t>(slices));
  sorted.starts = address_of(arena.take<uint32_t>(chains.rows + 1 + kLengths));
  return (chains.rows + slices / chains.length) * kRecordPieces * sizeof(uint4);
}

int kiln::lay_out_chains(kiln_stream stream, int group, kiln_batch batch, kiln_sorted sorted) {
  Shape shape(batch);
  Chains chains(group, batch, sorted);
  uint32_t *longer = chains.starts + chains.rows + 1;
  KILN_TRY(launch(stream, {1, kLengths}, count_rows, chains, longer, shape, sorted));
  return launch(stream, cover((chains.rows + 1) * kWarpSize, kWarps * kWarpSize), cut_rows, chains,
                longer, shape, sorted);
}
