// Constraint evaluation from a compact witness. The layouts are those of internal/r1cs.
#include "field/fr.cuh"
#include "launch.cuh"

using namespace kiln;

namespace {

enum Kind : uint32_t { kBit, kWide, kInput, kImport };
constexpr uint32_t kKindShift = 30, kIndexMask = (1u << kKindShift) - 1, kOne = 0xffffffff;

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

// Neighbouring threads take the same row of different instances. They read the same
// terms and run the same number of them, however unequal the rows are.
__global__ void evaluate(Fr *values, uint32_t log_size, kiln_block block, Witness witness) {
  uint32_t row = thread_index() / block.instance_count;
  uint32_t number = thread_index() % block.instance_count;
  if (row >= block.rows)
    return;
  Instance instance = as<Instance>(block.instances)[number];
  const uint32_t *imports = as<uint32_t>(block.imports) + uint64_t(number) * block.import_count;
  values[reverse_bits(instance.first_row + row, log_size)] =
      block.row_start ? evaluate_row(block, row, instance, imports, witness) : Fr::zero();
}

} // namespace

int kiln_evaluate(kiln_stream stream, kiln_ptr values, uint32_t log_size, kiln_block block,
                  kiln_ptr wide, kiln_ptr bits) {
  return launch(stream, cover(uint64_t(block.rows) * block.instance_count, 128), evaluate,
                as<Fr>(values), log_size, block, Witness{as<Fr>(wide), as<uint32_t>(bits)});
}
