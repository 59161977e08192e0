// Where the values of a tensor pass lie. A tile is two adjacent columns of one node's 512 rows,
// and a row's number has the octal digits P, Q and S. In each round, one digit numbers a block's
// eight warps, one a warp's eight quads, and one the eight Pairs in a lane's registers:
//
//   round    register  warp  quad
//   outer    P         Q     S
//   middle   Q         S     P
//   inner    S         P     Q
#pragma once

#include "bulk_copy.cuh"
#include "ntt/quad.cuh"

namespace kiln {

enum Round { kOuter, kInner, kMiddle };

constexpr uint32_t kRowBits = 9, kTileWarps = 8, kBoxBytes = 64 * 2 * sizeof(Fr);

// A box is a warp's 64 rows of a tile, in the outer or the inner round. The strided passes take
// values[node][row][column], and the adjacent one values[column][node][row].
template <bool Adjacent> struct Boxes {
  static constexpr uint32_t kRowBytes = Adjacent ? 128 : 64;

  static BoxShape shape(Round round, kiln_ptr values, uint64_t nodes, uint64_t columns) {
    bool outer = round == kOuter;
    if (Adjacent) // four values, the rest of S with Q, P with the node, and the column
      return {values,
              {16, 16, 8 * nodes, columns},
              {128, 2048, nodes * sizeof(Fr) << kRowBits},
              {16, outer ? 2u : 16u, outer ? 8u : 1u, 2}};
    // The column, the quad's digit, the other of Q and S, and P with the node.
    uint64_t row = columns * sizeof(Fr);
    return {values,
            {row / 8, 8, 8, 8 * nodes},
            {outer ? row : 8 * row, outer ? 8 * row : row, 64 * row},
            {8, 8, outer ? 1u : 8u, outer ? 8u : 1u}};
  }

  static __device__ __forceinline__ BoxOrigin origin(Round round, uint32_t node, uint32_t column,
                                                     uint32_t warp) {
    uint32_t q = round == kOuter ? warp : 0, p = 8 * node + (round == kOuter ? 0 : warp);
    return Adjacent ? BoxOrigin{{0, 2 * q, p, column}} : BoxOrigin{{4 * column, 0, q, p}};
  }

  // The offset in a box, before the swizzle, of a value of register j and quad g.
  static __device__ __forceinline__ uint32_t offset(Round round, uint32_t j, uint32_t g,
                                                    uint32_t column) {
    if (Adjacent)
      return sizeof(Fr) * (64 * column + (round == kOuter ? 8 * j + g : 8 * g + j));
    return sizeof(Fr) * (16 * j + 2 * g + column);
  }

  // swizzled(of_lane + constant), for parts with no bit in common. In this form most of the
  // constant becomes an instruction's immediate offset.
  static __device__ __forceinline__ uint32_t place(uint32_t of_lane, uint32_t constant) {
    constexpr uint32_t kMoved = kRowBytes - 16;
    constant = swizzled(constant, kRowBytes);
    return (swizzled(of_lane, kRowBytes) ^ (constant & kMoved)) + (constant & ~kMoved);
  }
};

// The shared memory through which values pass between rounds. A row's slot is 73P + 9Q + S, which
// keeps neighbouring quads on different banks in every round.
struct Exchange {
  static constexpr uint32_t kSlots = 7 * 73 + 7 * 9 + 8;
  struct alignas(8) Overflows {
    uint32_t of[2];
  };

  uint4 words[4 * kSlots];
  Overflows overflows[4 * kSlots];

  static __device__ __forceinline__ uint32_t slot(Round round, uint32_t j, uint32_t warp,
                                                  uint32_t g) {
    return round == kOuter    ? 73 * j + 9 * warp + g
           : round == kMiddle ? 73 * g + 9 * j + warp
                              : 73 * warp + 9 * g + j;
  }

  __device__ __forceinline__ void store(uint32_t word_index, uint32_t overflow_index,
                                        const Pair &v) {
    words[word_index] = {v.of[0].low, v.of[1].low, v.of[0].high, v.of[1].high};
    overflows[overflow_index] = {{v.of[0].overflow, v.of[1].overflow}};
  }

  __device__ __forceinline__ Pair load(uint32_t index) const {
    uint4 w = words[index];
    Overflows o = overflows[index];
    return {{{w.x, w.z, o.of[0]}, {w.y, w.w, o.of[1]}}};
  }

  // After a pass's last round, a warp regroups its values so that a lane has whole ones. Register
  // j goes through eight slots that no other warp reads in that round, in an order that is free of
  // bank conflicts both ways.
  static __device__ __forceinline__ uint32_t own_slots(Round last, uint32_t j, uint32_t warp) {
    return last == kOuter ? slot(kOuter, j, warp, 0) : slot(kInner, 0, warp, j);
  }

  __device__ __forceinline__ void store_quarters(uint32_t slots, uint32_t g, uint32_t t,
                                                 const Pair &v) {
    store(4 * slots + word_place(g, t), 4 * slots + 2 * overflow_place(g, t / 2) + t % 2, v);
  }

  __device__ __forceinline__ void load_quarters(Quarter (*columns)[4], uint32_t slots,
                                                uint32_t g) const {
#pragma unroll
    for (uint32_t t = 0; t < 4; t++) {
      uint4 w = words[4 * slots + word_place(g, t)];
      uint4 o = reinterpret_cast<const uint4 *>(overflows)[2 * slots + overflow_place(g, t / 2)];
      columns[0][t] = {w.x, w.z, t % 2 ? o.z : o.x};
      columns[1][t] = {w.y, w.w, t % 2 ? o.w : o.y};
    }
  }

private:
  static __device__ __forceinline__ uint32_t word_place(uint32_t g, uint32_t t) {
    return 8 * t + (g ^ 2 * t);
  }
  static __device__ __forceinline__ uint32_t overflow_place(uint32_t g, uint32_t half) {
    return 8 * half + (g ^ 4 * half);
  }
};

} // namespace kiln
