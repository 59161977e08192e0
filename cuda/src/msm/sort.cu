// From prepared scalars to entries sorted by bucket, and tasks sorted by length.
#include <cub/device/device_radix_sort.cuh>

#include "curves.cuh"
#include "msm/chains.cuh"
#include "msm/counting_sort.cuh"
#include "msm/folds.cuh"

using namespace kiln;

namespace {

constexpr uint32_t kThreads = 256;

// The arrays of a batch's scratch.
struct Layout {
  Arena arena;
  Slabs slabs;
  kiln_sorted sorted = {};
  // The tasks and their keys, each with the second buffer that a radix sort needs.
  cub::DoubleBuffer<uint32_t> keys, tasks;
  char *sort_scratch = nullptr;
  size_t sort_bytes = 0;

  Layout(kiln_ptr base, int curve, int group, kiln_batch batch, const Shape &shape,
         uint32_t shared_bytes)
      : arena{base}, slabs(arena, batch, shared_bytes) {
    // Chains are laid out over the slabs, and summed over the entries, once those have been read.
    uint64_t entry_bytes = sizeof(uint32_t) * shape.entries;
    if (batch.chain_length) {
      Arena over_slabs{base};
      entry_bytes = std::max(entry_bytes, allocate_chains(over_slabs, group, batch, sorted));
      arena.next = std::max(arena.next, over_slabs.next);
    }
    sorted.entries = sorted.records = address_of(arena.take<char>(entry_bytes));
    sorted.owners = address_of(arena.take<uint32_t>(shape.tiles));
    sorted.longest = address_of(arena.take<uint32_t>(1));
    sorted.bounds = address_of(arena.take<Range>(shape.buckets));
    sorted.tiles = address_of(arena.take<char>(shape.tiles * sum_bytes(curve, group)));
    for (int i = 0; i < 2; i++) {
      keys.d_buffers[i] = arena.take<uint32_t>(shape.tasks());
      tasks.d_buffers[i] = arena.take<uint32_t>(shape.tasks());
    }
  }

  // While sort_scratch is null, CUB only sets sort_bytes.
  int sort_tasks(const Shape &shape, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortPairs(sort_scratch, sort_bytes, keys, tasks, shape.tasks(), 0,
                                           kLengthBits, stream);
  }

  int add_sort_scratch(const Shape &shape) {
    KILN_TRY(sort_tasks(shape, nullptr));
    sort_scratch = arena.take<char>(sort_bytes);
    return cudaSuccess;
  }
};

// The bucket that a tile is split off, or else shape.buckets.
__device__ uint32_t find_owner(const Shape &shape, const Range *bounds, uint32_t tile) {
  // The first bucket that reaches the tile's end, or failing that the last.
  uint32_t low = 0, high = shape.buckets - 1;
  while (low < high) {
    uint32_t middle = (low + high) / 2;
    if (bounds[middle].end < (tile + 1) * shape.tile_size)
      low = middle + 1;
    else
      high = middle;
  }
  Range tiles = shape.tiles_within(bounds[low]);
  return tiles.begin <= tile && tile < tiles.end ? low : shape.buckets;
}

// Keys put the longest tasks first, so that a warp's tasks end together and the last
// blocks are short. *longest becomes the most tiles within one bucket.
__global__ void make_tasks(uint32_t *task_keys, uint32_t *tasks, uint32_t *longest,
                           uint32_t *owners, Shape shape, const Range *bounds) {
  uint32_t i = thread_index();
  if (i >= shape.tasks())
    return;
  if (i >= shape.buckets)
    owners[i - shape.buckets] = find_owner(shape, bounds, i - shape.buckets);
  Task task(shape, owners, bounds, i);
  task_keys[i] = kLongestTask - task.length;
  tasks[i] = i;
  if (task.gap)
    atomicMax(longest, task.gap / shape.tile_size);
}

} // namespace

int kiln_msm_scratch_bytes(int device, uint32_t shared_bytes, int curve, int group,
                           kiln_batch batch, uint64_t *bytes) {
  KILN_TRY(use_device(device));
  Shape shape(batch);
  Layout layout(0, curve, group, batch, shape, shared_bytes);
  KILN_TRY(layout.add_sort_scratch(shape));
  *bytes = std::max(layout.arena.next, reduce_scratch_bytes(sum_bytes(curve, group), batch));
  return cudaSuccess;
}

int kiln_msm_sort(kiln_stream stream, int group, kiln_batch batch, kiln_ptr prepared,
                  kiln_ptr scratch, kiln_sorted *sorted) {
  KILN_TRY(use_device(stream.device));
  Shape shape(batch);
  Layout layout(scratch, stream.curve, group, batch, shape, stream.shared_bytes);
  KILN_TRY(layout.add_sort_scratch(shape));

  *sorted = layout.sorted;
  Range *bounds = as<Range>(sorted->bounds);
  KILN_TRY(sort_entries(stream, layout.slabs, batch, as<uint32_t>(prepared),
                        as<uint32_t>(sorted->entries), bounds));
  KILN_TRY(kiln_fill(stream, sorted->longest, 0, sizeof(uint32_t)));
  KILN_TRY(launch(stream, cover(shape.tasks(), kThreads), make_tasks, layout.keys.Current(),
                  layout.tasks.Current(), as<uint32_t>(sorted->longest),
                  as<uint32_t>(sorted->owners), shape, bounds));
  KILN_TRY(layout.sort_tasks(shape, handle_of(stream)));
  sorted->tasks = address_of(layout.tasks.Current());
  return batch.chain_length ? lay_out_chains(stream, group, batch, *sorted) : cudaSuccess;
}
