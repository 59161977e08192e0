// Constraint evaluation for blocks whose rows nearly all have truth tables, as SHA-256's do.
//
// Neighbouring threads take neighbouring rows, each in several instances. They read the same few
// words of bits and write whole cache lines, so memory alone bounds these kernels. The first thread
// blocks of a grid sum the "other" rows, which have no table, from their terms.
#include "r1cs/small.cuh"
#include "r1cs/terms.cuh"
#include "r1cs/truth_tables.cuh"

using namespace kiln;

namespace {

constexpr uint32_t kLanes = 32, kWarps = 8, kThreads = kLanes * kWarps;
// The instances of one thread, whose values fill a word.
constexpr uint32_t kDepth = 8, kValueBits = 4;

struct alignas(16) TruthTable {
  uint32_t refs[3], values;

  static __device__ __forceinline__ TruthTable ones() { return {{kOne, kOne, kOne}, 1}; }

  __device__ __forceinline__ bool exists() const { return refs[0] != KILN_NO_TRUTH_TABLE; }

  // The row's values in kDepth instances from `first` on, packed as the table's are. No load
  // depends on another instance's, so they are all under way together.
  __device__ __forceinline__ uint32_t look_up(const kiln_block &block, uint32_t first,
                                              const uint32_t *bits) const {
    uint32_t packed = 0;
#pragma unroll
    for (uint32_t k = 0; k < kDepth; k++) {
      uint32_t number = min(first + k, block.instance_count - 1), entry = 0;
      uint32_t first_aux = as<Instance>(block.instances)[number].first_aux;
#pragma unroll
      for (uint32_t i = 0; i < 3; i++) {
        uint32_t index = refs[i] + first_aux;
        if (refs[i] != kOne && refs[i] >> kKindShift == kImport)
          index = imported(block, number, refs[i]);
        if (refs[i] != kOne)
          entry |= (bits[index / 32] >> index % 32 & 1) << i;
      }
      packed |= field(values, entry) << kValueBits * k;
    }
    return packed;
  }

  static __device__ __forceinline__ uint32_t field(uint32_t packed, uint32_t i) {
    return packed >> kValueBits * i & 15;
  }

  static __device__ __forceinline__ Small small(uint32_t field) {
    return {field < 8 ? field : 16 - field, field >= 8};
  }

  static __device__ __forceinline__ Fr element(uint32_t field) {
    return small(field).with_sign(Fr::one().times(small(field).magnitude));
  }
};

// Divides a block of constraints among thread blocks. One of the first kind takes one row without a
// table in a warp's width of instances. One of the second takes Rows rows of kDepth instances.
template <uint32_t Rows> struct Shares {
  uint32_t of_other_rows, down, all;

  explicit Shares(const kiln_block &block)
      : of_other_rows(block.other_count * ceil_div(block.instance_count, kLanes)),
        down(ceil_div(block.rows, Rows)),
        all(of_other_rows + down * ceil_div(block.instance_count, kDepth)) {}

  __device__ __forceinline__ bool has_other_row() const { return blockIdx.x < of_other_rows; }
  __device__ __forceinline__ uint32_t first_row() const {
    return (blockIdx.x - of_other_rows) % down * Rows;
  }
  __device__ __forceinline__ uint32_t first_instance() const {
    return (blockIdx.x - of_other_rows) / down * kDepth;
  }
};

// This thread block's row without a table. A lane has an instance, and a warp a slice of the terms.
class OtherRow {
  const uint32_t place, number;
  const bool exists;
  const Instance instance;

public:
  using Slices = Fr[kWarps][kLanes];

  __device__ __forceinline__ explicit OtherRow(const kiln_block &block)
      : place(blockIdx.x % block.other_count),
        number(blockIdx.x / block.other_count * kLanes + threadIdx.x % kLanes),
        exists(number < block.instance_count),
        instance(as<Instance>(block.instances)[exists ? number : 0]) {}

  // Only the threads that have a result get the row's value.
  __device__ __forceinline__ Fr sum(Slices &slices, const kiln_block &matrix,
                                    Witness witness) const {
    const uint32_t warp = threadIdx.x / kLanes, lane = threadIdx.x % kLanes;
    const uint32_t *starts = as<uint32_t>(matrix.row_start) + place;
    Fr total = Fr::zero();
    if (exists)
      total = Terms(matrix, witness, instance, number).slice(starts[0], starts[1], warp, kWarps);
    slices[warp][lane] = total;
    __syncthreads();
#pragma unroll 1
    for (uint32_t other = 1; has_result() && other < kWarps; other++)
      total = total + slices[other][lane];
    return total;
  }

  __device__ __forceinline__ bool has_result() const { return exists && threadIdx.x < kLanes; }

  __device__ __forceinline__ uint32_t index(const kiln_block &block) const {
    return instance.first_row + as<uint32_t>(block.other_rows)[place];
  }
};

// Two threads write a value, so that a store fills whole sectors even when it is scattered.
__global__ void __launch_bounds__(kThreads, 4)
    evaluate(Fr *out, uint32_t reversal, Shares<kThreads / 2> shares, kiln_block block,
             Witness witness) {
  __shared__ OtherRow::Slices slices;
  auto at = [=](uint32_t index) {
    return out + (reversal ? reverse_bits(index, reversal) : index);
  };
  if (shares.has_other_row()) {
    OtherRow row(block);
    if (Fr value = row.sum(slices, block, witness); row.has_result())
      *at(row.index(block)) = value;
    return;
  }

  const uint32_t row = shares.first_row() + threadIdx.x / 2, first = shares.first_instance();
  const TruthTable table = as<TruthTable>(block.truth_tables)[min(row, block.rows - 1)];
  Fr *elements = slices[0]; // of each field of a table
  if (threadIdx.x < 1 << kValueBits)
    elements[threadIdx.x] = TruthTable::element(threadIdx.x);
  const bool wanted = row < block.rows && table.exists();
  const uint32_t values = wanted ? table.look_up(block, first, as<uint32_t>(witness.bits)) : 0;
  __syncthreads();
#pragma unroll
  for (uint32_t k = 0, half = threadIdx.x % 2; k < kDepth; k++) {
    if (wanted && first + k < block.instance_count) {
      uint32_t index = as<Instance>(block.instances)[first + k].first_row + row;
      reinterpret_cast<uint4 *>(at(index))[half] =
          reinterpret_cast<const uint4 *>(elements + TruthTable::field(values, k))[half];
    }
  }
}

// A row that is zero, as half are, touches no memory.
__global__ void __launch_bounds__(kThreads, 4)
    fold_rows(Fr *out, Folded fold, Shares<kThreads> shares, kiln_block block, Witness witness) {
  __shared__ OtherRow::Slices slices;
  if (shares.has_other_row()) {
    OtherRow row(block);
    if (Fr value = row.sum(slices, block, witness); row.has_result())
      fold.add(out, row.index(block), fold.weigh(value));
    return;
  }

  const uint32_t row = shares.first_row() + threadIdx.x, first = shares.first_instance();
  const TruthTable table = as<TruthTable>(block.truth_tables)[min(row, block.rows - 1)];
  Fr *weighted = slices[0]; // of each field of a table
  if (threadIdx.x < 1 << kValueBits)
    weighted[threadIdx.x] = fold.weigh(TruthTable::element(threadIdx.x));
  const bool wanted = row < block.rows && table.exists();
  const uint32_t values = wanted ? table.look_up(block, first, as<uint32_t>(witness.bits)) : 0;
  __syncthreads();
#pragma unroll 2
  for (uint32_t k = 0; k < kDepth; k++) {
    if (uint32_t field = TruthTable::field(values, k); field && first + k < block.instance_count)
      fold.add(out, as<Instance>(block.instances)[first + k].first_row + row, weighted[field]);
  }
}

// A derivative whose factor is zero is not read.
template <class Fold>
__global__ void __launch_bounds__(kThreads, 4)
    product_rule(Fr *da, const Fr *db, Fold fold, Shares<kThreads> shares, kiln_block a,
                 kiln_block b, Witness witness) {
  __shared__ OtherRow::Slices a_slices, b_slices;
  const bool b_is_ones = is_ones<Fold>(b);
  if (shares.has_other_row()) {
    OtherRow row(a);
    Fr value_a = row.sum(a_slices, a, witness);
    Fr value_b = b_is_ones ? Fr::one() : row.sum(b_slices, b, witness);
    if (uint32_t i = row.index(a); row.has_result() && fold.has(i))
      da[i] = da[i] * value_b + fold.weigh(db[fold.place(i)]) * value_a;
    return;
  }

  const uint32_t row = shares.first_row() + threadIdx.x, first = shares.first_instance();
  if (row >= a.rows)
    return;
  const TruthTable table_a = as<TruthTable>(a.truth_tables)[row];
  const TruthTable table_b = b_is_ones ? TruthTable::ones() : as<TruthTable>(b.truth_tables)[row];
  if (!table_a.exists())
    return;
  const uint32_t values_a = table_a.look_up(a, first, as<uint32_t>(witness.bits));
  const uint32_t values_b = table_b.look_up(a, first, as<uint32_t>(witness.bits));
  const uint32_t count = min(kDepth, a.instance_count - first);

  // Each instance's derivatives are fetched while those of the one before are combined.
  uint32_t index;
  bool changes;
  Fr x, y;
  auto fetch = [&](uint32_t k) {
    index = as<Instance>(a.instances)[first + k].first_row + row;
    changes = fold.has(index) && (!b_is_ones || TruthTable::field(values_a, k));
    x = changes && TruthTable::field(values_b, k) ? da[index] : Fr::zero();
    y = changes && TruthTable::field(values_a, k) ? db[fold.place(index)] : Fr::zero();
  };
  fetch(0);
#pragma unroll 1
  for (uint32_t k = 0; k < count; k++) {
    Fr *result = da + index, own_x = x, own_y = y;
    const bool own_changes = changes;
    if (k + 1 < count)
      fetch(k + 1);
    if (own_changes)
      *result = combine(TruthTable::small(TruthTable::field(values_b, k)), own_x,
                        TruthTable::small(TruthTable::field(values_a, k)), fold.weigh(own_y));
  }
}

} // namespace

int kiln::evaluate_by_tables(kiln_stream stream, Fr *out, uint32_t reversal, kiln_block block,
                             Witness witness) {
  Shares<kThreads / 2> shares(block);
  return launch(stream, {shares.all, kThreads}, evaluate, out, reversal, shares, block, witness);
}

int kiln::fold_by_tables(kiln_stream stream, Fr *out, Folded fold, kiln_block block,
                         Witness witness) {
  Shares<kThreads> shares(block);
  return launch(stream, {shares.all, kThreads}, fold_rows, out, fold, shares, block, witness);
}

template <class Fold>
int kiln::product_rule_by_tables(kiln_stream stream, Fr *da, const Fr *db, Fold fold, kiln_block a,
                                 kiln_block b, Witness witness) {
  Shares<kThreads> shares(a);
  return launch(stream, {shares.all, kThreads}, product_rule<Fold>, da, db, fold, shares, a, b,
                witness);
}

template int kiln::product_rule_by_tables(kiln_stream, Fr *, const Fr *, Unfolded, kiln_block,
                                          kiln_block, Witness);
template int kiln::product_rule_by_tables(kiln_stream, Fr *, const Fr *, Folded, kiln_block,
                                          kiln_block, Witness);
