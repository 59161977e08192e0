// From prepared scalars to entries sorted by bucket, and tasks sorted by length.
#include <cub/device/device_radix_sort.cuh>

#include "curve/xyzz.cuh"
#include "field/fr.cuh"
#include "msm/batch.cuh"

using namespace kiln;

namespace {

constexpr uint32_t kThreads = 256, kLengthBits = 8;

// Keys and values, each with the second buffer that a radix sort needs.
struct Pairs {
  cub::DoubleBuffer<uint32_t> keys, values;
  uint32_t count, key_bits;

  Pairs(Arena &arena, uint32_t count, uint32_t key_bits) : count(count), key_bits(key_bits) {
    for (int i = 0; i < 2; i++) {
      keys.d_buffers[i] = arena.take<uint32_t>(count);
      values.d_buffers[i] = arena.take<uint32_t>(count);
    }
  }

  // Without scratch, only sets `bytes`.
  int sort(void *scratch, size_t &bytes, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, values, count, 0, key_bits,
                                           stream);
  }
};

// Fields take their memory in the order of their declaration.
struct Layout {
  Arena arena;
  Pairs entries, tasks;
  Range *bounds;
  uint32_t *longest;
  char *tiles;
  char *sort_scratch = nullptr;
  size_t sort_bytes = 0;

  Layout(kiln_ptr base, int group, const Shape &shape)
      : arena{base}, entries(arena, shape.entries, 32 - __builtin_clz(shape.buckets)),
        tasks(arena, shape.tasks(), kLengthBits), bounds(arena.take<Range>(shape.buckets + 1)),
        longest(arena.take<uint32_t>(1)),
        tiles(arena.take<char>(shape.tiles *
                               (group == KILN_G1 ? sizeof(Xyzz<Fp>) : sizeof(Xyzz<Fp2>)))) {}

  int add_sort_scratch() {
    size_t task_bytes = 0;
    KILN_TRY(entries.sort(nullptr, sort_bytes, nullptr));
    KILN_TRY(tasks.sort(nullptr, task_bytes, nullptr));
    sort_bytes = std::max(sort_bytes, task_bytes);
    sort_scratch = arena.take<char>(sort_bytes);
    return cudaSuccess;
  }
};

__global__ void make_entries(uint32_t *keys, uint32_t *values, const uint32_t *prepared,
                             kiln_batch batch) {
  uint32_t i = thread_index();
  if (i >= batch.count)
    return;
  auto word = [&](uint32_t k) { return prepared[prepared_index(batch.first + i, k)]; };
  uint32_t half = 1u << (batch.bits - 1), sign = word(7) & kNegate;
  for (uint32_t window = 0; window < batch.windows; window++) {
    int digit = bit_field(word, batch.first_bit + window * batch.bits, batch.bits) - half;
    uint32_t entry = window * batch.count + i;
    keys[entry] = digit ? window * half + (abs(digit) & (half - 1)) : batch.windows * half;
    values[entry] = i | (digit < 0 ? sign ^ kNegate : sign);
  }
}

// Each thread looks at four neighbouring keys. Bounds start out as zero, which is empty.
__global__ void find_bounds(Range *bounds, const uint32_t *keys, uint32_t count) {
  uint32_t first = 4 * thread_index();
  if (first >= count)
    return;
  // The arena pads arrays, so the last load stays inside.
  uint4 loaded = *reinterpret_cast<const uint4 *>(keys + first);
  uint32_t four[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
  uint32_t previous = first ? keys[first - 1] : four[0];
#pragma unroll
  for (uint32_t k = 0; k < 4; k++) {
    uint32_t i = first + k;
    if (i < count && four[k] != previous)
      bounds[previous].end = bounds[four[k]].begin = i;
    if (i + 1 == count)
      bounds[four[k]].end = count;
    previous = four[k];
  }
}

// Keys put the longest tasks first, so that a warp's tasks end together and the last
// blocks are short. *longest becomes the most tiles within one bucket.
__global__ void make_tasks(uint32_t *task_keys, uint32_t *tasks, uint32_t *longest, Shape shape,
                           const uint32_t *keys, const Range *bounds) {
  uint32_t i = thread_index();
  if (i >= shape.tasks())
    return;
  Task task(shape, keys, bounds, i);
  task_keys[i] = (1u << kLengthBits) - 1 - task.length;
  tasks[i] = i;
  if (task.gap)
    atomicMax(longest, task.gap / shape.tile_size);
}

} // namespace

int kiln_msm_scratch_bytes(int device, int group, kiln_batch batch, uint64_t *bytes) {
  KILN_TRY(use_device(device));
  Layout layout(0, group, Shape(batch));
  KILN_TRY(layout.add_sort_scratch());
  *bytes = std::max(layout.arena.next, reduce_scratch_bytes(group, batch));
  return cudaSuccess;
}

int kiln_msm_sort(kiln_stream stream, int group, kiln_batch batch, kiln_ptr prepared,
                  kiln_ptr scratch, kiln_sorted *sorted) {
  KILN_TRY(use_device(stream.device));
  Shape shape(batch);
  Layout layout(scratch, group, shape);
  KILN_TRY(layout.add_sort_scratch());
  Pairs &entries = layout.entries, &tasks = layout.tasks;

  KILN_TRY(launch(stream, cover(batch.count, kThreads), make_entries, entries.keys.Current(),
                  entries.values.Current(), as<uint32_t>(prepared), batch));
  KILN_TRY(entries.sort(layout.sort_scratch, layout.sort_bytes, handle_of(stream)));

  // This clears `longest` too.
  kiln_ptr bounds = address_of(layout.bounds);
  KILN_TRY(kiln_fill(stream, bounds, 0, address_of(layout.tiles) - bounds));
  KILN_TRY(launch(stream, cover(ceil_div(shape.entries, 4), kThreads), find_bounds, layout.bounds,
                  entries.keys.Current(), shape.entries));

  KILN_TRY(launch(stream, cover(shape.tasks(), kThreads), make_tasks, tasks.keys.Current(),
                  tasks.values.Current(), layout.longest, shape, entries.keys.Current(),
                  layout.bounds));
  KILN_TRY(tasks.sort(layout.sort_scratch, layout.sort_bytes, handle_of(stream)));

  *sorted = {address_of(entries.keys.Current()),
             address_of(entries.values.Current()),
             bounds,
             address_of(tasks.values.Current()),
             address_of(layout.tiles),
             address_of(layout.longest)};
  return cudaSuccess;
}
