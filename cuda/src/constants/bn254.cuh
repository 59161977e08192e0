// The constants of BN254, Ethereum's curve.
#pragma once

#include "constants/words.cuh"

namespace kiln::bn254 {

// The base field. Fp2 is Fp[u] / (u^2 + 1).
struct FpParams {
  static constexpr int words = 8;
  static constexpr uint32_t negated_inverse = 0xe4866389; // of the modulus, modulo 2^32
  KILN_WORDS(modulus, 0xd87cfd47, 0x3c208c16, 0x6871ca8d, 0x97816a91, 0x8181585d, 0xb85045b6,
             0xe131a029, 0x30644e72)
  // Twice the modulus.
  KILN_WORDS(range, 0xb0f9fa8e, 0x7841182d, 0xd0e3951a, 0x2f02d522, 0x0302b0bb, 0x70a08b6d,
             0xc2634053, 0x60c89ce5)
  KILN_WORDS(one, 0xc58f0d9d, 0xd35d438d, 0xf5c70b3d, 0x0a78eb28, 0x7879462c, 0x666ea36f,
             0x9a07df2f, 0x0e0a77c1)
  KILN_WORDS(r_squared, 0x538afa89, 0xf32cfc5b, 0xd44501fb, 0xb5e71911, 0x0a417ff6, 0x47ab1eff,
             0xcab8351f, 0x06d89f71)
  // The cube root of unity that multiplies x where w multiplies a point of G1, and its square.
  KILN_WORDS(beta, 0x13e80b9c, 0x3350c88e, 0xdb5e56b9, 0x7dce557c, 0xb615564a, 0x6001b4b8,
             0x020217e0, 0x2682e617)
  KILN_WORDS(beta_squared, 0xd782e155, 0x71930c11, 0xffbe3323, 0xa6bb947c, 0xd4741444, 0xaa303344,
             0x26594943, 0x2c3b3f0d)
};

// The scalar field.
struct FrParams {
  static constexpr int words = 8, bits = 254;
  static constexpr uint32_t inverse = 0x10000001; // of the modulus, modulo 2^32
  KILN_WORDS(modulus, 0xf0000001, 0x43e1f593, 0x79b97091, 0x2833e848, 0x8181585d, 0xb85045b6,
             0xe131a029, 0x30644e72)
  // 2^256 less the modulus.
  KILN_WORDS(complement, 0x0fffffff, 0xbc1e0a6c, 0x86468f6e, 0xd7cc17b7, 0x7e7ea7a2, 0x47afba49,
             0x1ece5fd6, 0xcf9bb18d)
  KILN_WORDS(one, 0x4ffffffb, 0xac96341c, 0x9f60cd29, 0x36fc7695, 0x7879462e, 0x666ea36f,
             0x9a07df2f, 0x0e0a77c1)
  // z^2, (z - z^3) / 2 and (z + z^3) / 2 as integers, for z = 5^((r - 1) / 8).
  KILN_WORDS(fourth_root, 0x8f703636, 0x23120470, 0xfd736bec, 0x5cea24f6, 0x3fd84104, 0x048b6e19,
             0xe131a029, 0x30644e72)
  KILN_WORDS(eighth_cosine, 0xecbb5c8d, 0xeddec8b0, 0xdfe25c67, 0xa54fcce5, 0xa3135a63, 0x17c311b3,
             0x3f83faab, 0x06ed2340)
  KILN_WORDS(eighth_sine, 0xd50201f3, 0xa6aee499, 0x1834ada2, 0xad12a681, 0xf39c94d2, 0xd4d88c7b,
             0x893d5477, 0x24465aa1)
};

// r is the norm of c1 + c2 w, and w is the scalar c1 / c2 - 1. See msm/eisenstein.cu.
struct LatticeParams {
  KILN_WORDS(c1, 0x1221250b, 0x0be4e154, 0xeeb859fd, 0x6f4d8248)
  KILN_WORDS(c2, 0x94d213e3, 0x89d32568, 0x00000000, 0x00000000)
  // Each times 2^286 / r, rounded down.
  KILN_WORDS(c1_over_r, 0x45275503, 0xc03fd959, 0x94e63f40, 0x29dcf4b4, 0x9333bc05)
  KILN_WORDS(c2_over_r, 0xdbae71c5, 0xb1f82cf5, 0xb64748cb, 0x00000000, 0x00000000)
};

} // namespace kiln::bn254
