// Constraint evaluation from a compact witness. The layouts are those of internal/r1cs.
#include "field/fr.cuh"
#include "launch.cuh"

using namespace kiln;

namespace {

enum Kind : uint32_t { kBit, kWide, kInput, kImport };
constexpr uint32_t kKindShift = 30, kIndexMask = (1u << kKindShift) - 1, kOne = 0xffffffff;

// Instances whose rows are evaluated side by side, and the threads of a block.
constexpr uint32_t kSideBySide = 32, kThreads = 128;

struct alignas(8) Term {
  uint32_t ref, coefficient;
};

struct alignas(16) Instance {
  uint32_t first_row, first_input, first_aux, first_wide;
};

struct Witness {
  const Fr *wide;
  const uint32_t *bits;
};

__device__ Fr evaluate_row(const kiln_block &block, uint32_t row, const Instance &instance,
                           const uint32_t *imports, Witness witness) {
  const uint32_t *row_start = as<uint32_t>(block.row_start);
  Fr sum = Fr::zero();
  for (uint32_t i = row_start[row], end = row_start[row + 1]; i < end; i++) {
    Term term = as<Term>(block.terms)[i];
    const Fr *coefficient = as<Fr>(block.coefficients) + term.coefficient;
    uint32_t kind = term.ref >> kKindShift, index = term.ref & kIndexMask;
    if (term.ref == kOne) {
      sum = sum + *coefficient;
      continue;
    }
    if (kind == kImport) {
      kind = imports[index] >> kKindShift;
      index = imports[index] & kIndexMask;
    } else {
      index += kind == kBit    ? instance.first_aux
               : kind == kWide ? instance.first_wide
                               : instance.first_input;
    }
    if (kind != kBit) {
      Fr value = witness.wide[index];
      sum = sum + (term.coefficient ? value * *coefficient : value);
    } else if (witness.bits[index / 32] >> index % 32 & 1) {
      sum = sum + *coefficient;
    }
  }
  return sum;
}

// The row of the domain that a thread has. Neighbouring threads take the same row of
// different instances: they read the same terms and run the same number of them, however
// unequal the rows are. The next threads take those instances' next row, so that a block
// of threads shares their witness and writes whole cache lines.
class Row {
  uint32_t row, number;
  Instance instance;

public:
  __device__ explicit Row(const kiln_block &block) {
    uint32_t first = thread_index() / block.rows / kSideBySide * kSideBySide;
    uint32_t width = min(kSideBySide, block.instance_count - first);
    uint32_t place = thread_index() - first * block.rows;
    row = place / width;
    number = first + place % width;
    instance = as<Instance>(block.instances)[number];
  }

  __device__ uint32_t index() const { return instance.first_row + row; }

  __device__ Fr value(const kiln_block &block, Witness witness) const {
    const uint32_t *imports = as<uint32_t>(block.imports) + uint64_t(number) * block.import_count;
    return block.row_start ? evaluate_row(block, row, instance, imports, witness) : Fr::zero();
  }
};

__host__ __device__ uint32_t row_count(const kiln_block &block) {
  return block.rows * block.instance_count;
}

__global__ void evaluate(Fr *values, uint32_t reversal, kiln_block block, Witness witness) {
  if (thread_index() >= row_count(block))
    return;
  Row row(block);
  values[reversal ? reverse_bits(row.index(), reversal) : row.index()] = row.value(block, witness);
}

// Rows of bits are nearly all 0, 1, 2 or -1. They need no product, and zero no load.
__device__ Fr scaled(const Fr *value, const Fr &factor) {
  if (factor.is_zero())
    return factor;
  Fr x = *value, excess = factor - Fr::one();
  if (excess.is_zero())
    return x;
  if ((excess - Fr::one()).is_zero())
    return x + x;
  return (factor + Fr::one()).is_zero() ? -x : x * factor;
}

__global__ void product_rule(Fr *da, const Fr *db, kiln_block a, kiln_block b, Witness witness) {
  if (thread_index() >= row_count(a))
    return;
  Row row(a);
  uint32_t i = row.index();
  da[i] = scaled(da + i, row.value(b, witness)) + scaled(db + i, row.value(a, witness));
}

} // namespace

int kiln_evaluate(kiln_stream stream, kiln_ptr values, uint32_t reversal, kiln_block block,
                  kiln_ptr wide, kiln_ptr bits) {
  return launch(stream, cover(row_count(block), kThreads), evaluate, as<Fr>(values), reversal,
                block, Witness{as<Fr>(wide), as<uint32_t>(bits)});
}

int kiln_product_rule(kiln_stream stream, kiln_ptr da, kiln_ptr db, kiln_block a, kiln_block b,
                      kiln_ptr wide, kiln_ptr bits) {
  return launch(stream, cover(row_count(a), kThreads), product_rule, as<Fr>(da), as<Fr>(db), a, b,
                Witness{as<Fr>(wide), as<uint32_t>(bits)});
}
