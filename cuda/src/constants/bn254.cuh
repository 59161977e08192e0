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

} // namespace kiln::bn254
