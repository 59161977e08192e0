// Any scalar times any point of G1, with the same control flow for every scalar.
//
// r is t^4 - t^2 + 1 for the curve's 64-bit parameter t, so t is a 12th root of unity and
// u = t^2 a 6th. Multiplying by u is the map (x, y) -> (beta x, -y). A scalar is written as
// a + bu with a and b of 128 bits (GLV), and that in base 8 with digits of the same form.
// Up to powers of u there are only eleven such digits, so one addition from a table of
// eleven points serves three bits of both halves: 126 doublings and 42 + 10 additions.
#pragma once

#include "derive/jacobian.cuh"
#include "field/fr.cuh"

namespace kiln {

constexpr uint64_t kParameter = 0xd201000000010000; // t, without its sign

constexpr int kTablePoints = 11;
constexpr int kMostDigits = 45;

// Table point 0 is P, and point i is the one before plus u^step(i) P.
__host__ __device__ constexpr uint32_t table_step(int i) { return 0x42312051510 >> 4 * i & 7; }

// A digit is u^turns times a table point. Where its a or b is negative, it carries one.
struct Digit {
  uint8_t point : 4, turns : 4;
  uint8_t carry_a : 1, carry_b : 1, nonzero : 1;
};

// The digit congruent to a + bu is at a % 8 * 8 + b % 8.
struct DigitSet {
  Digit digits[64];
};

struct Pair {
  int a, b;

  // u^2 = u - 1.
  constexpr Pair turned(uint32_t turns) const {
    return turns ? Pair{-b, a + b}.turned(turns - 1) : *this;
  }
};

constexpr DigitSet make_digits() {
  DigitSet set = {};
  Pair multiple = {0, 0};
  for (uint8_t point = 0; point < kTablePoints; point++) {
    Pair step = Pair{1, 0}.turned(table_step(point));
    multiple = {multiple.a + step.a, multiple.b + step.b};
    for (uint8_t turns = 0; turns < 6; turns++) {
      Pair value = multiple.turned(turns);
      Digit &digit = set.digits[(value.a & 7) * 8 + (value.b & 7)];
      if (!digit.nonzero)
        digit = {point, turns, value.a < 0, value.b < 0, true};
    }
  }
  return set;
}

static __device__ const DigitSet kDigits = make_digits();

// Writes the digits of an integer below r/2, lowest first, and returns their number. As a
// complex number a + bu starts below 2^128; each digit takes its size s to at most
// (s + 4.4) / 8, and sizes below 4 are digits themselves.
__device__ __forceinline__ int recode(const Fr &integer, Digit *digits) {
  using Half = unsigned __int128;
  constexpr Half u = Half(kParameter) * kParameter;
  Half a = 0, b = 0;
  for (int i = 3; i >= 0; i--) {
    a = a << 32 | integer.w[4 + i];
    b = b << 32 | integer.w[i];
  }
  // Long division by u: the quotient's bits enter b as the dividend's leave it.
#pragma unroll 1
  for (int i = 0; i < 128; i++) {
    bool overflow = a >> 127;
    a = a << 1 | b >> 127;
    bool fits = overflow || a >= u;
    a -= fits ? u : 0;
    b = b << 1 | fits;
  }
  int count = 0;
  while (a | b) {
    Digit digit = digits[count++] = kDigits.digits[uint32_t(a) % 8 * 8 + uint32_t(b) % 8];
    a = (a >> 3) + digit.carry_a;
    b = (b >> 3) + digit.carry_b;
  }
  return count;
}

// The cube root of unity by which u multiplies x.
__device__ __forceinline__ Fp times_beta(const Fp &x) {
  return called_product(x, Fp::from(FpParams::beta_squared));
}

struct TablePoint {
  Fp x, y, beta_x;

  // a plus u^turns times this point. 1 + beta + beta^2 is zero.
  __device__ __forceinline__ MixedSum added_to(const Jacobian &a, uint32_t turns) const {
    Fp turned_x = turns % 3 == 0 ? x : turns % 3 == 1 ? beta_x : -(x + beta_x);
    return mixed_sum(a, turned_x, turns % 2 ? -y : y);
  }
};

// Fills the table for a finite point, and returns the z that its points share. Until a
// point has been brought to that z, its beta_x holds the ratio of its z to the one before.
__device__ __forceinline__ Fp fill_table(TablePoint *table, const Jacobian &base) {
  table[0] = {base.x, base.y, times_beta(base.x)};
  Jacobian multiple = {base.x, base.y, Fp::one()};
#pragma unroll 1
  for (int i = 1; i < kTablePoints; i++) {
    MixedSum next = table[0].added_to(multiple, table_step(i));
    multiple = next.point;
    table[i] = {multiple.x, multiple.y, next.z_ratio};
  }
  Fp z = called_product(base.z, multiple.z), factor = table[kTablePoints - 1].beta_x;
  table[kTablePoints - 1].beta_x = times_beta(multiple.x);
#pragma unroll 1
  for (int i = kTablePoints - 2; i >= 0; i--) {
    rescale(table[i].x, table[i].y, factor);
    if (i > 0)
      factor = called_product(factor, table[i].beta_x);
    table[i].beta_x = times_beta(table[i].x);
  }
  return z;
}

// For a point outside the subgroup of order r, the result means nothing.
__device__ __forceinline__ Jacobian times(const Jacobian &base, const Fr &scalar) {
  Fr integer = scalar.to_integer(), negated = -integer;
  bool negate = negated.below(integer);
  Digit digits[kMostDigits];
  int count = recode(negate ? negated : integer, digits);
  if (count == 0 || base.is_identity())
    return {};

  TablePoint table[kTablePoints];
  Fp z = fill_table(table, negate ? -base : base);
  Jacobian result = {};
#pragma unroll 1
  while (true) {
    Digit digit = digits[--count];
    if (digit.nonzero)
      result = table[digit.point].added_to(result, digit.turns).point;
    if (count == 0)
      return {result.x, result.y, called_product(result.z, z)};
#pragma unroll 1
    for (int i = 0; i < 3; i++)
      result = doubled(result);
  }
}

// Multiplies by t u^4, the inverse of the domain's root of order 4. t has six bits set, so this
// takes a third of the time of a general scalar multiplication.
__device__ __forceinline__ Jacobian times_quarter_root(const Jacobian &base) {
  if (base.is_identity())
    return base;
  Jacobian result = {base.x, base.y, Fp::one()};
#pragma unroll 1
  for (int bit = 62; bit >= 0; bit--) {
    result = doubled(result);
    if (kParameter >> bit & 1)
      result = mixed_sum(result, base.x, base.y).point;
  }
  return {times_beta(result.x), result.y, called_product(result.z, base.z)};
}

} // namespace kiln
