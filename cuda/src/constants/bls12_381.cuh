// The constants of BLS12-381, Filecoin's curve.
#pragma once

#include "constants/words.cuh"

namespace kiln::bls12_381 {

// The base field. Fp2 is Fp[u] / (u^2 + 1).
struct FpParams {
  static constexpr int words = 12;
  static constexpr uint32_t negated_inverse = 0xfffcfffd; // of the modulus, modulo 2^32
  KILN_WORDS(modulus, 0xffffaaab, 0xb9feffff, 0xb153ffff, 0x1eabfffe, 0xf6b0f624, 0x6730d2a0,
             0xf38512bf, 0x64774b84, 0x434bacd7, 0x4b1ba7b6, 0x397fe69a, 0x1a0111ea)
  // Twice the modulus.
  KILN_WORDS(range, 0xffff5556, 0x73fdffff, 0x62a7ffff, 0x3d57fffd, 0xed61ec48, 0xce61a541,
             0xe70a257e, 0xc8ee9709, 0x869759ae, 0x96374f6c, 0x72ffcd34, 0x340223d4)
  KILN_WORDS(one, 0x0002fffd, 0x76090000, 0xc40c0002, 0xebf4000b, 0x53c758ba, 0x5f489857,
             0x70525745, 0x77ce5853, 0xa256ec6d, 0x5c071a97, 0xfa80e493, 0x15f65ec3)
  KILN_WORDS(r_squared, 0x1c341746, 0xf4df1f34, 0x09d104f1, 0x0a76e6a6, 0x4c95b6d5, 0x8de5476c,
             0x939d83c0, 0x67eb88a9, 0xb519952d, 0x9a793e85, 0x92cae3aa, 0x11988fe5)
};

// The scalar field.
struct FrParams {
  static constexpr int words = 8, bits = 255;
  static constexpr uint32_t inverse = 0x00000001; // of the modulus, modulo 2^32
  KILN_WORDS(modulus, 0x00000001, 0xffffffff, 0xfffe5bfe, 0x53bda402, 0x09a1d805, 0x3339d808,
             0x299d7d48, 0x73eda753)
  // 2^256 less the modulus.
  KILN_WORDS(complement, 0xffffffff, 0x00000000, 0x0001a401, 0xac425bfd, 0xf65e27fa, 0xccc627f7,
             0xd66282b7, 0x8c1258ac)
  KILN_WORDS(one, 0xfffffffe, 0x00000001, 0x00034802, 0x5884b7fa, 0xecbc4ff5, 0x998c4fef,
             0xacc5056f, 0x1824b159)
  // z^2, (z - z^3) / 2 and (z + z^3) / 2 as integers, for z = 7^((r - 1) / 8).
  KILN_WORDS(fourth_root, 0x00000000, 0x00010000, 0x76030000, 0xec030002, 0x760304d0, 0x8d51ccce,
             0x00000000, 0x00000000)
  KILN_WORDS(eighth_cosine, 0xf46d77a6, 0x08f87f58, 0xf931b394, 0x928b48c5, 0xd3285ebe, 0x68a4e566,
             0xd38cab51, 0x1091da63)
  KILN_WORDS(eighth_sine, 0xa306c7d4, 0x69307dda, 0x8de2036c, 0x20ffd8fc, 0x9daf1e24, 0x23614066,
             0x306dbb96, 0x23c58c92)
};

} // namespace kiln::bls12_381
