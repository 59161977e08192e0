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
  // The cube root of unity that multiplies x where w multiplies a point of G1, and its square.
  KILN_WORDS(beta, 0x8671f071, 0xcd03c9e4, 0x1fcda5d2, 0x5dab2246, 0xd3851b95, 0x587042af,
             0x01bacb9e, 0x8eb60ebe, 0x83d050d2, 0x03f97d6e, 0x54638741, 0x18f02065)
  KILN_WORDS(beta_squared, 0x798a64e8, 0x30f1361b, 0x7ece5a2a, 0xf3b8ddab, 0xc61577f7, 0x16a8ca3a,
             0x74fd029b, 0xc26a2ff8, 0x60701c6e, 0x3636b766, 0x241b6160, 0x051ba4ab)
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

// r is the norm of c1 + c2 w, and w is the scalar c1 / c2 - 1. See msm/eisenstein.cu.
struct LatticeParams {
  KILN_WORDS(c1, 0x00000000, 0x00000001, 0x0001a402, 0xac45a401)
  KILN_WORDS(c2, 0x00000001, 0x00000000, 0x00000000, 0x00000000)
  // Each times 2^286 / r, rounded down.
  KILN_WORDS(c1_over_r, 0x0e27d269, 0xbdb3fb8c, 0x58fdb948, 0x7807eab7, 0x5f1afb3c)
  KILN_WORDS(c2_over_r, 0x8d54253b, 0x00000000, 0x00000000, 0x00000000, 0x00000000)
};

} // namespace kiln::bls12_381
