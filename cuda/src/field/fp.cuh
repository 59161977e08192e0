// The base field of BLS12-381. R is 9.8 times p, so values may stay below 2p, and a
// product needs no final subtraction.
#pragma once

#include "field/divsteps.cuh"
#include "field/element.cuh"

namespace kiln {

struct FpParams {
  static constexpr int words = 12;
  static constexpr uint32_t negated_inverse = 0xfffcfffd; // of the modulus, modulo 2^32

  static constexpr __host__ __device__ __forceinline__ uint32_t modulus(int i) {
    constexpr uint32_t w[] = {0xffffaaab, 0xb9feffff, 0xb153ffff, 0x1eabfffe,
                              0xf6b0f624, 0x6730d2a0, 0xf38512bf, 0x64774b84,
                              0x434bacd7, 0x4b1ba7b6, 0x397fe69a, 0x1a0111ea};
    return w[i];
  }
  // Twice the modulus.
  static __device__ __forceinline__ uint32_t range(int i) {
    constexpr uint32_t w[] = {0xffff5556, 0x73fdffff, 0x62a7ffff, 0x3d57fffd,
                              0xed61ec48, 0xce61a541, 0xe70a257e, 0xc8ee9709,
                              0x869759ae, 0x96374f6c, 0x72ffcd34, 0x340223d4};
    return w[i];
  }
  static __device__ __forceinline__ uint32_t one(int i) {
    constexpr uint32_t w[] = {0x0002fffd, 0x76090000, 0xc40c0002, 0xebf4000b,
                              0x53c758ba, 0x5f489857, 0x70525745, 0x77ce5853,
                              0xa256ec6d, 0x5c071a97, 0xfa80e493, 0x15f65ec3};
    return w[i];
  }
  static __device__ __forceinline__ uint32_t r_squared(int i) {
    constexpr uint32_t w[] = {0x1c341746, 0xf4df1f34, 0x09d104f1, 0x0a76e6a6,
                              0x4c95b6d5, 0x8de5476c, 0x939d83c0, 0x67eb88a9,
                              0xb519952d, 0x9a793e85, 0x92cae3aa, 0x11988fe5};
    return w[i];
  }
};

using Fp = Element<FpParams>;

// Products as calls, for code that would otherwise outgrow the instruction cache.
static __device__ __noinline__ Fp called_product(Fp a, Fp b) { return a * b; }
static __device__ __noinline__ Fp called_dot(Fp a, Fp b, Fp c, Fp d) { return dot(a, b, c, d); }

// Returns 1/a, or 0 for a = 0.
static __device__ __noinline__ Fp inverse(Fp a) { return Divsteps<FpParams>::inverse(a); }

} // namespace kiln
