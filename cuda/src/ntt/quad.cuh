// Fr on the tensor cores. A quad is four adjacent lanes, which hold one value, lane t a Quarter of
// weight 2^(64t). Sums stay within their lanes. A product by a constant is linear in the value's
// bytes, so it is a product with a matrix of bytes, which also reduces it.
#pragma once

#include "field/fr.cuh"
#include "mma.cuh"

namespace kiln {

// low + 2^32 high + 2^64 overflow. The overflow is signed, and below 2^24 in magnitude.
struct Quarter {
  uint32_t low, high, overflow;

  __device__ __forceinline__ Quarter operator+(const Quarter &b) const {
    Chain chain;
    return {chain.add(low, b.low), chain.add(high, b.high), chain.add(overflow, b.overflow)};
  }

  __device__ __forceinline__ Quarter operator-(const Quarter &b) const {
    Chain chain;
    return {chain.sub(low, b.low), chain.sub(high, b.high), chain.sub(overflow, b.overflow)};
  }
};

// A lane's fragments of the 48 x 32 matrix of a factor w. The row for byte k of lane t's Quarter
// is w 2^(64t + 8k) mod r. The top byte of an overflow is 0, or 255 where it stands for -1, so its
// row is divided by -255. w is a plain integer, so values keep their Montgomery form.
//
// Column n of tile i is byte 8(n/2) + 2i + n%2 of the rows, which gives each lane eight adjacent
// bytes of the product. In memory a matrix is three planes, each a uint4 for every lane. A fresh
// value is one without overflows, and needs only the first two planes.
struct FactorMatrix {
  static constexpr uint32_t kSize = 3 * 32, kFreshSize = 2 * 32; // in uint4

  uint32_t words[8];    // for low and high, of each tile in turn
  uint32_t overflow[4]; // of each tile

  template <bool Fresh = false>
  static __device__ __forceinline__ FactorMatrix load(const uint4 *matrix) {
    matrix += threadIdx.x % 32;
    uint4 a = matrix[0], b = matrix[32], c = Fresh ? uint4{} : matrix[64];
    return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}, {c.x, c.y, c.z, c.w}};
  }

  // Writes the fragments of lanes t, t + 4 and so on, for a factor in Montgomery form.
  static __device__ __forceinline__ void store(uint4 *matrix, uint32_t t, const Fr &factor,
                                               bool fresh) {
    Fr rows[8];
    rows[0] = factor * Fr::from([=](uint32_t i) { return uint32_t(i == 2 * t); });
#pragma unroll
    for (int k = 1; k < 8; k++)
      rows[k] = rows[k - 1].times(256);
#pragma unroll
    for (int i = 0; i < 16; i++) {
      int g = i / 2, plane = i % 2, word = g / 2 * 2 + plane;
      Columns low(rows, word, g % 2), high(rows + 4, word, g % 2);
      matrix[32 * plane + 4 * g + t] = {low.first, high.first, low.second, high.second};
    }
    if (fresh)
      return;
#pragma unroll
    for (int k = 0; k < 4; k++)
      rows[k] = rows[(k + 7) % 8].times(256);
    const Fr minus_one_over_255 = {{0x26262627, 0xffffffff, 0x4341ddd8, 0xf5f1b1b8, 0xfb255571,
                                    0x98040c2a, 0x6cb33264, 0x61a618ee}};
    rows[3] = rows[3] * minus_one_over_255;
#pragma unroll
    for (int g = 0; g < 8; g++) {
      Columns low(rows, g / 2 * 2, g % 2), high(rows, g / 2 * 2 + 1, g % 2);
      matrix[64 + 4 * g + t] = {low.first, low.second, high.first, high.second};
    }
  }

  // Multiplies two values in every quad. A column's sum is at most 48 * 255^2, so a product's
  // overflows are from 0 to kMostOverflow.
  template <bool Fresh = false>
  __device__ __forceinline__ void multiply(Quarter &x, Quarter &y) const {
    const uint32_t values[] = {x.low, y.low, x.high, y.high},
                   overflows[] = {x.overflow, y.overflow};
    uint32_t sums[16] = {};
    add_byte_products<1, 4, 2>(sums, values, words);
    if (!Fresh)
      add_byte_products<1, 4, 1>(sums, overflows, overflow);
    x = gather(sums), y = gather(sums + 2);
  }

  static constexpr uint32_t kMostOverflow = 12241;

private:
  // Bytes `byte` and `byte` + 2 of a word, each from four rows.
  struct Columns {
    uint32_t first, second;

    __device__ __forceinline__ Columns(const Fr *rows, int word, int byte) {
      uint32_t upper = __byte_perm(rows[0].w[word], rows[1].w[word], 0x6240 + 0x1111 * byte);
      uint32_t lower = __byte_perm(rows[2].w[word], rows[3].w[word], 0x6240 + 0x1111 * byte);
      first = __byte_perm(upper, lower, 0x5410), second = __byte_perm(upper, lower, 0x7632);
    }
  };

  // The sum of sums[4i + j] 2^(16i + 8j), for i below 4 and j below 2.
  static __device__ __forceinline__ Quarter gather(const uint32_t *sums) {
    auto pair = [=](int i) { return sums[4 * i] + 256 * sums[4 * i + 1]; };
    Quarter sum;
#ifdef __CUDACC__
    // In this form the shifts fold into the additions.
    asm("{ .reg .b64 even, odd; .reg .b32 top;"
        "mov.b64 even, {%3, %5}; mov.b64 odd, {%4, %6};"
        "shl.b64 odd, odd, 16; shr.u32 top, %6, 16;"
        "add.cc.u64 even, even, odd; addc.u32 %2, top, 0;"
        "mov.b64 {%0, %1}, even; }"
        : "=r"(sum.low), "=r"(sum.high), "=r"(sum.overflow)
        : "r"(pair(0)), "r"(pair(1)), "r"(pair(2)), "r"(pair(3)));
#else
    sum = Quarter{pair(0), pair(2), 0} +
          Quarter{pair(1) << 16, __funnelshift_l(pair(1), pair(3), 16), pair(3) >> 16};
#endif
    return sum;
  }
};

// Lane t's part of a multiple of r whose overflows are all kBiasOverflow.
constexpr uint32_t kBiasOverflow = 1 << 17;

__device__ __forceinline__ Quarter bias_quarter(uint32_t t) {
  auto of_lane = [=](uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
    return t < 2 ? (t == 0 ? a : b) : (t == 2 ? c : d);
  };
  return {of_lane(0x00046aa2, 0xc107cd5d, 0x7bf03702, 0x80a7f9cd),
          of_lane(0xfffb955e, 0x13f707de, 0xbe2e2f9a, 0x60f8f851), kBiasOverflow};
}

// A representative below 1.001 r of the value with these four quarters, whose overflows must be
// from 0 to 2^19 - 1. The quotient by r comes from the top 32 of its 275 bits.
__device__ __forceinline__ Fr nearly_reduced(const Quarter *quarters) {
  constexpr uint32_t kReciprocal = 2371102011; // 2^286 / r, rounded down
  uint32_t top = __funnelshift_l(quarters[3].high, quarters[3].overflow, 13);
  uint32_t quotient = uint64_t(top) * kReciprocal >> 43;
  // Modulo 2^256, taking off q r is adding q (2^256 - r). Each product is below 2^53.
  Fr value, even, odd = {};
#pragma unroll
  for (int t = 0; t < 4; t++) {
    value.w[2 * t] = quarters[t].low, value.w[2 * t + 1] = quarters[t].high;
    uint64_t product = uint64_t(quotient) * (t ? ~Fr::modulus(2 * t) : 0 - Fr::modulus(0));
    product += t ? quarters[t - 1].overflow : 0;
    even.w[2 * t] = product, even.w[2 * t + 1] = product >> 32;
    product = uint64_t(quotient) * ~Fr::modulus(2 * t + 1);
    odd.w[2 * t + 1] = product;
    if (t < 3)
      odd.w[2 * t + 2] = product >> 32;
  }
  return Fr::add_words(Fr::add_words(value, even), odd);
}

// Two values that take the same factors.
struct Pair {
  Quarter of[2];

  template <bool Fresh = false>
  __device__ __forceinline__ void multiply(const FactorMatrix &factor) {
    factor.multiply<Fresh>(of[0], of[1]);
  }
};

// (x, y) becomes (x + y, x - y).
__device__ __forceinline__ void butterfly(Pair &x, Pair &y) {
  Pair sum = {{x.of[0] + y.of[0], x.of[1] + y.of[1]}};
  y = {{x.of[0] - y.of[0], x.of[1] - y.of[1]}};
  x = sum;
}

// Butterfly i of the four at a depth, in three levels of eight values. Its node is numbered in the
// heap of seven under their own.
struct Butterfly {
  int node, x, y;
  bool first_of_node;

  __device__ __forceinline__ Butterfly(int depth, int i) {
    int half = 4 >> depth;
    node = (1 << depth) - 1 + i / half, first_of_node = i % half == 0;
    x = i / half * 2 * half + i % half, y = x + half;
  }
};

// Three levels of splitting, of v[0] to v[7]. twiddle(node) gives a Butterfly's matrix.
template <bool Fresh, class Twiddle>
__device__ __forceinline__ void split_eight(Pair *v, Twiddle twiddle) {
  FactorMatrix factor;
#pragma unroll
  for (int i = 0; i < 12; i++) {
    const Butterfly b(i / 4, i % 4);
    if (b.first_of_node)
      factor = twiddle(b.node);
    if (Fresh && b.node == 0)
      v[b.y].multiply<true>(factor);
    else
      v[b.y].multiply(factor);
    butterfly(v[b.x], v[b.y]);
  }
}

// The transpose of split_eight. With inverse twiddles it is 8 times the inverse.
template <class Twiddle> __device__ __forceinline__ void join_eight(Pair *v, Twiddle twiddle) {
  FactorMatrix factor;
#pragma unroll
  for (int i = 0; i < 12; i++) {
    const Butterfly b(2 - i / 4, i % 4);
    if (b.first_of_node)
      factor = twiddle(b.node);
    butterfly(v[b.x], v[b.y]);
    v[b.y].multiply(factor);
  }
}

// split_eight at node 0, in five products for twelve. twiddle(k) gives twiddle k, from 1 to 3.
// Products are placed early, so that butterflies run while they are under way.
template <class Twiddle> __device__ __forceinline__ void split_root(Pair *v, Twiddle twiddle) {
  const FactorMatrix fourth_root = twiddle(1);
  butterfly(v[2], v[6]), butterfly(v[3], v[7]);
  v[6].multiply(fourth_root), v[7].multiply(fourth_root);
  butterfly(v[0], v[4]), butterfly(v[1], v[5]), butterfly(v[1], v[3]);
  v[3].multiply(fourth_root);
  butterfly(v[0], v[2]), butterfly(v[5], v[7]), butterfly(v[4], v[6]);
  v[5].multiply(twiddle(2)), v[7].multiply(twiddle(3));
  butterfly(v[0], v[1]), butterfly(v[2], v[3]), butterfly(v[4], v[5]), butterfly(v[6], v[7]);
}

// The transpose of split_root.
template <class Twiddle> __device__ __forceinline__ void join_root(Pair *v, Twiddle twiddle) {
  butterfly(v[6], v[7]), v[7].multiply(twiddle(3));
  butterfly(v[4], v[5]), v[5].multiply(twiddle(2));
  const FactorMatrix fourth_root = twiddle(1);
  butterfly(v[2], v[3]), v[3].multiply(fourth_root);
  butterfly(v[4], v[6]), v[6].multiply(fourth_root);
  butterfly(v[5], v[7]), v[7].multiply(fourth_root);
  butterfly(v[0], v[1]), butterfly(v[0], v[2]), butterfly(v[1], v[3]);
  butterfly(v[0], v[4]), butterfly(v[1], v[5]), butterfly(v[2], v[6]), butterfly(v[3], v[7]);
}

} // namespace kiln
