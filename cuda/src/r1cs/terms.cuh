// Sums of a matrix's terms over a compact witness. The layouts are those of internal/r1cs.
#pragma once

#include "field/fr.cuh"
#include "launch.cuh"

namespace kiln {

struct alignas(16) Instance {
  uint32_t first_row, first_input, first_aux, first_wide;
};

struct Witness : kiln_witness {
  __device__ __forceinline__ uint32_t word_of_bits(uint32_t index) const {
    return as<uint32_t>(bits)[index];
  }

  __device__ __forceinline__ Fr variable(uint32_t index) const {
    return *(index - first < count ? as<Fr>(window) + (index - first) : as<Fr>(wide) + index);
  }
};

// A reference to a variable is its kind above an index, or kOne.
enum RefKind : uint32_t { kBit, kWide, kInput, kImport };
constexpr uint32_t kKindShift = 30, kIndexMask = (1u << kKindShift) - 1, kOne = ~0u;

// The absolute reference that an instance binds an import to.
__device__ __forceinline__ uint32_t imported(const kiln_block &block, uint32_t number,
                                             uint32_t ref) {
  return as<uint32_t>(block.imports)[uint64_t(number) * block.import_count + (ref & kIndexMask)];
}

// One matrix of one instance of a block.
class Terms {
  struct alignas(8) Term {
    uint32_t ref, coefficient;
  };

  const kiln_block &block;
  const Witness witness;
  const Instance instance;
  const uint32_t number;
  // The word of bits that was read last. Neighbouring terms mostly share one, and a warp's
  // load of a word touches a cache line for each instance.
  uint32_t word_index = ~0u, word = 0;

  // Makes absolute a reference that is neither kOne nor one of the instance's own bits.
  __device__ __forceinline__ uint32_t resolve(uint32_t ref) const {
    uint32_t kind = ref >> kKindShift;
    if (kind == kImport)
      return imported(block, number, ref);
    return ref + (kind == kWide ? instance.first_wide : instance.first_input);
  }

  __device__ __forceinline__ uint32_t bit(uint32_t index) {
    if (index / 32 != word_index)
      word = witness.word_of_bits(word_index = index / 32);
    return word >> index % 32 & 1;
  }

public:
  __device__ __forceinline__ Terms(const kiln_block &block, Witness witness, Instance instance,
                                   uint32_t number)
      : block(block), witness(witness), instance(instance), number(number) {}

  // Adds up the terms from `first` to before `end`.
  __device__ __forceinline__ Fr sum(uint32_t first, uint32_t end) {
    Fr total = Fr::zero();
    if (first == end)
      return total;
    // Each term is fetched one iteration ahead, as its other loads all depend on it.
    Term next = as<Term>(block.terms)[first];
#pragma unroll 1
    for (uint32_t i = first; i < end; i++) {
      Term term = next;
      if (i + 1 < end)
        next = as<Term>(block.terms)[i + 1];
      Fr value = as<Fr>(block.coefficients)[term.coefficient];
      uint32_t present = 1;
      if (term.ref >> kKindShift == kBit) {
        present = bit(term.ref + instance.first_aux);
      } else if (term.ref != kOne) {
        uint32_t ref = resolve(term.ref);
        if (ref >> kKindShift == kBit) {
          present = bit(ref);
        } else {
          Fr variable = witness.variable(ref & kIndexMask);
          value = term.coefficient ? variable * value : variable;
        }
      }
      if (i != first)
        value = total + value;
      if (present)
        total = value;
    }
    return total;
  }

  // The same for one of `parts` equal parts of those terms.
  __device__ __forceinline__ Fr slice(uint32_t first, uint32_t end, uint32_t part, uint32_t parts) {
    uint64_t length = end - first;
    return sum(first + length * part / parts, first + length * (part + 1) / parts);
  }
};

} // namespace kiln
