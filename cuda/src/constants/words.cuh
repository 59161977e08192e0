// Constants of many words.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

// Defines name(i) as word i of a number, lowest first. Unlike an array's, its words are immediate
// operands wherever loops are unrolled.
#define KILN_WORDS(name, ...)                                                                      \
  static constexpr __host__ __device__ __forceinline__ uint32_t name(int i) {                      \
    constexpr uint32_t w[] = {__VA_ARGS__};                                                        \
    return w[i];                                                                                   \
  }

namespace kiln {

// R over a field's modulus, to 15 digits. Bounds are in multiples of the modulus, so this is the
// bound of all that fits a field's words.
template <class Params>
constexpr double kCapacityOf =
    0x1p64 / (Params::modulus(Params::words - 1) * 0x1p32 + Params::modulus(Params::words - 2));

} // namespace kiln
