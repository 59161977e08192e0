// From prepared scalars to entries sorted by bucket, and tasks sorted by length.
#include "msm/counting_sort.cuh"
#include "msm/scratch.cuh"

using namespace kiln;

int kiln_msm_scratch_bytes(int curve, int group, kiln_batch batch, uint64_t *bytes) {
  if (uint64_t(batch.count) * batch.windows >= kAbsent || batch.windows > kMostWindows ||
      (batch.joined && (!batch.affine || batch.windows > KILN_MOST_COPIES)) ||
      (batch.affine_lines && !(batch.affine && batch.side)))
    return cudaErrorInvalidValue;
  Arena arena{0};
  if (batch.count)
    arena = Scratch(0, curve, group, batch).arena;
  else if (batch.affine_lines)
    LineTasks(arena, curve, group, Lines(batch));
  *bytes = arena.next;
  return cudaSuccess;
}

int kiln_msm_sort(kiln_stream stream, int group, kiln_batch batch, kiln_digits digits,
                  kiln_ptr memory, kiln_sorted *sorted) {
  Scratch scratch(memory, stream.curve, group, batch);
  const Tasks &tasks = scratch.tasks;
  *sorted = {address_of(tasks.entries), address_of(tasks.begins), address_of(tasks.order),
             address_of(tasks.places), address_of(tasks.diagonals)};
  KILN_TRY(kiln_fill(stream, sorted->order, 0, sizeof(Order)));
  KILN_TRY(sort_entries(stream, scratch.slabs, batch, digits, tasks));
  return order_tasks(stream, group, tasks);
}
