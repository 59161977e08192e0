// Up to nine levels of the NTT on the integer multipliers, in rounds of three.
//
// In a round, a thread's eight values are the rows of one node H, and row k becomes the sum over j
// of row j times z(8H + k)^j. That is H's twist, then a DFT of eight whose results are stored in
// bit-reversed order: 11 products, each by an FrFactor, where butterflies take 12.
//
// The inverse round is the transpose, with inverse factors. As z(k) z(7 - k) = z(7), that is the
// same DFT of the rows from last to first, and then Twist::undoing.
#pragma once

#include "ntt/dft8.cuh"
#include "ntt/twiddles.cuh"

namespace kiln::KILN_CURVE {

constexpr uint32_t kRoundLevels = 3, kPassLevels = 9, kLowLevels = 2 * kPassLevels;
// A block's tile has a pass's rows of one node, in as many adjacent columns as make 2^10 values.
constexpr uint32_t kTileBits = 10, kTileThreads = 1 << (kTileBits - kRoundLevels);

// As on the tensor cores, a twisted pass also multiplies column c of node H by z(2^18 H)^c. The
// adjacent pass then has at most 512 distinct nodes, and takes its two columns from different H.
enum Kind { kStrided = KILN_STRIDED, kTwisted = KILN_TWISTED, kAdjacent = KILN_ADJACENT };

// A differentiation's middle pass goes forward, multiplies by the exponents, and comes back.
enum Direction { kForward, kInverse, kThereAndBack };

// The row of each of a thread's registers, as eight hexadecimal digits.
struct Order {
  uint32_t rows;

  __device__ __forceinline__ uint32_t row(uint32_t j) const { return rows >> 4 * j & 7; }

  static constexpr __host__ __device__ Order natural() { return {0x76543210}; }

  // Register j has frequency sign * f - shift, for f in its top bits. A round of fewer than three
  // levels leaves the other bits alone.
  static constexpr __host__ __device__ Order by_frequency(uint32_t levels, int sign, int shift) {
    uint32_t rows = 0, others = kRoundLevels - levels;
    for (uint32_t j = 0; j < 8; j++) {
      uint32_t f = (sign * (j >> others) - shift) % (1u << levels);
      rows |= (f % 2 << 2 | (f & 2) | f >> 2 | j % (1u << others)) << 4 * j;
    }
    return {rows};
  }
};

// The levels of the index bits from first_bit up. Only a strided pass may have fewer than nine, and
// its top round then fewer than three.
struct Pass {
  Fr *values;
  const Fr *factors; // by which an inverse adjacent pass first multiplies, if not null
  kiln_twiddles twiddles;
  uint32_t log_size;
  uint32_t root_node; // of the tree, shifted above the bits of an index
  uint32_t first_bit, levels;
  bool top_is_untwisted = false; // since its only node is 0
  Order top_order = {};          // of the top round's frequencies
  // A differentiation's values begin at index first_index of a transform of 2^log_whole.
  uint32_t first_index = 0, log_whole = 0;
};

template <Kind K, Direction D> class WordPass {
  const Pass pass;
  const uint32_t levels = K == kStrided ? pass.levels : kPassLevels;
  const uint32_t first_bit = K == kStrided ? pass.first_bit : K == kTwisted ? kPassLevels : 0;
  const uint32_t column_bits = kTileBits - levels;
  // Rounds are numbered from the lowest bits up.
  const uint32_t top = (levels - 1) / kRoundLevels;
  // Values pass between rounds half at a time. Whole ones were no faster on an H100, and would
  // leave sm_75 two blocks, which are 15% slower than three.
  uint4 *const halves = dynamic_shared();
  Fr v[8];

public:
  static constexpr uint32_t kSharedBytes = sizeof(uint4) << kTileBits;

  __device__ __forceinline__ explicit WordPass(const Pass &pass) : pass(pass) {}

  // The steps before 0 are the forward rounds. Step 0 is the inverse's first DFT, and each later
  // one ends a round and begins the next. So both directions share a loop, which fits the cache.
  __device__ __forceinline__ void run() {
    load();
#pragma unroll 1
    for (int step = D == kInverse ? 0 : -int(top + 1);; step++) {
      const bool forward = D == kForward || (D == kThereAndBack && step < 0);
      const uint32_t round = forward ? -step - 1 : step;
      if (D == kThereAndBack && step == 0)
        multiply_by_exponents();
      else if (step != 0)
        twist(forward ? round : round - 1, forward);
      if (!forward && round > top)
        break;
      if (!forward && round > 0)
        exchange(round - 1, Order::natural(), round, frequencies(round, false));
      if (K == kStrided && levels_of(round) < kRoundLevels)
        short_dfts(v, levels_of(round));
      else
        dft8(v);
      if (forward && round > 0)
        exchange(round, frequencies(round, true), round - 1, Order::natural());
      if (D == kForward && round == 0)
        break;
    }
    store();
  }

private:
  // Places. A value's place in the tile is its row, above its column.

  __device__ __forceinline__ uint32_t levels_of(uint32_t round) const {
    return K == kStrided ? min(kRoundLevels, levels - kRoundLevels * round) : kRoundLevels;
  }

  // The thread's values differ in the three bits of their places from this one up.
  __device__ __forceinline__ uint32_t low_bit(uint32_t round) const {
    uint32_t bit = column_bits + kRoundLevels * round;
    return K == kStrided ? min(bit, kTileBits - kRoundLevels) : bit;
  }

  __device__ __forceinline__ uint32_t first_place(uint32_t round) const {
    uint32_t low = low_bit(round);
    return threadIdx.x >> low << (low + kRoundLevels) | (threadIdx.x & ((1u << low) - 1));
  }

  __device__ __forceinline__ Order frequencies(uint32_t round, bool forward) const {
    constexpr Order kThere = Order::by_frequency(kRoundLevels, 1, 0);
    constexpr Order kBack = Order::by_frequency(kRoundLevels, -1, 1);
    return K == kStrided && round == top ? pass.top_order : forward ? kThere : kBack;
  }

  // The index of a place is the tile's origin plus the place's offset, which is linear in its bits.
  __device__ __forceinline__ uint32_t origin() const {
    if (K == kAdjacent) {
      // Neighbouring blocks have the same node, and so read the same twists.
      uint32_t above = max(pass.log_size, kLowLevels) - kLowLevels, column = 2 * blockIdx.x;
      return (column & ((1u << above) - 1)) << kLowLevels | column >> above << kPassLevels;
    }
    uint32_t gap = first_bit - column_bits;
    return blockIdx.x >> gap << (gap + kTileBits) | (blockIdx.x & ((1u << gap) - 1)) << column_bits;
  }

  __device__ __forceinline__ uint32_t offset(uint32_t place) const {
    uint32_t row = place >> column_bits, column = place - (row << column_bits);
    if (K == kAdjacent)
      return row | column << (pass.log_size > kLowLevels ? kLowLevels : kPassLevels);
    return row << first_bit | column;
  }

  __device__ __forceinline__ uint32_t first_index(uint32_t round) const {
    return origin() + offset(first_place(round));
  }

  __device__ __forceinline__ uint32_t node(uint32_t round) const {
    uint32_t index = first_index(round) & (K == kAdjacent ? (1u << kLowLevels) - 1 : ~0u);
    return (pass.root_node | index) >> (first_bit + kRoundLevels * round + levels_of(round));
  }

  // Movement.

  __device__ __forceinline__ void load() {
    const uint32_t round = D == kInverse ? 0 : top, first = first_index(round);
    const Order order = D == kInverse ? frequencies(0, false) : Order::natural();
    auto at = [&](const Fr *array, uint32_t j) {
      return (array + first)[offset(order.row(j) << low_bit(round))];
    };
#pragma unroll
    for (uint32_t j = 0; j < 8; j++)
      v[j] = at(pass.values, j);
    if (K == kAdjacent && D == kInverse && pass.factors) {
#pragma unroll
      for (uint32_t j = 0; j < 8; j++)
        v[j] = v[j] * at(pass.factors, j);
    }
  }

  // Results are below r, but for a forward twisted pass's. A twist takes those next.
  __device__ __forceinline__ void store() {
    const uint32_t round = D == kForward ? 0 : top;
    const Order order = D == kForward ? frequencies(0, true) : Order::natural();
    const bool loose = D == kForward ? K != kTwisted : K == kStrided && pass.top_is_untwisted;
    Fr *first = pass.values + first_index(round);
#pragma unroll
    for (uint32_t j = 0; j < 8; j++)
      first[offset(order.row(j) << low_bit(round))] = loose && j < 4 ? v[j].reduced() : v[j];
  }

  // The first stores need not wait: each is to a place that this thread read last. The swizzle
  // keeps eight neighbouring threads on different banks in every round.
  __device__ __forceinline__ void exchange(uint32_t from, Order from_order, uint32_t to,
                                           Order to_order) {
    auto at = [&](uint32_t round, uint32_t row) -> uint4 & {
      auto swizzled = [](uint32_t place) { return place ^ (place >> 3 & 7); };
      return halves[swizzled(first_place(round)) ^ swizzled(row << low_bit(round))];
    };
    auto wait = [&] {
      if (low_bit(max(from, to)) <= 5) // No value leaves its warp.
        __syncwarp();
      else
        __syncthreads();
    };
#pragma unroll
    for (uint32_t word = 0; word < 8; word += 4) {
      if (word)
        wait();
#pragma unroll
      for (uint32_t j = 0; j < 8; j++) {
        const uint32_t *w = v[j].w + word;
        at(from, from_order.row(j)) = {w[0], w[1], w[2], w[3]};
      }
      wait();
#pragma unroll
      for (uint32_t j = 0; j < 8; j++) {
        uint4 half = at(to, to_order.row(j));
        uint32_t *w = v[j].w + word;
        w[0] = half.x, w[1] = half.y, w[2] = half.z, w[3] = half.w;
      }
    }
  }

  // Products.

  // Takes values below 2r to values below r.
  __device__ __forceinline__ void twist(uint32_t round, bool forward) {
    if (K == kStrided && round == top && pass.top_is_untwisted)
      return;
    const bool with_columns = K == kTwisted && round == top;
    if (with_columns && forward && node(top) == 0) // Its inputs are below r.
      return;
    Twist twist = forward ? Twist::at(pass.twiddles, node(round))
                          : Twist::undoing(pass.twiddles, node(round));
    if (with_columns) {
      twist = twist_of_column(forward);
      v[0] = twist.factor(0) * v[0];
    } else {
      v[0] = v[0].reduced();
    }
    // A shorter round takes the powers of z(8H)^2 or of z(8H)^4. Node 0's twist is all ones.
    const uint32_t used_bits = 8 - (8 >> levels_of(round));
#pragma unroll
    for (uint32_t j = 1; j < 8; j++) {
      uint32_t power = j & used_bits;
      v[j] = (power ? twist : Twist::at(pass.twiddles, 0)).factor(max(power, 1u)) * v[j];
    }
    if (with_columns && forward)
      __syncthreads();
  }

  // The top round's twist, from power 0, times the factor of the thread's column. Shared memory is
  // idle, and holds both columns' twists. A thread makes one part.
  __device__ __forceinline__ Twist twist_of_column(bool forward) const {
    static_assert(8 * Twist::kFactorPitch * sizeof(uint4) <= kSharedBytes);
    const uint32_t column = threadIdx.x % 2, part = threadIdx.x / 2 % 4, power = threadIdx.x / 8;
    const Twist twist{halves + Twist::kFactorPitch + column};
    if (!forward)
      __syncthreads();
    if (power < 8) {
      uint32_t exponent = exponent_of(pass.twiddles, node(top) << (kLowLevels - 1)) *
                          (power << (kLowLevels - 3) | (origin() + column) % (1 << kPassLevels));
      if (!forward)
        exponent = power * exponent_of(pass.twiddles, 2) - exponent;
      twist.set_part(power, part, part_of_power(pass.twiddles, exponent, part));
    }
    __syncthreads();
    return twist;
  }

  // From the last forward round's results to the first inverse round's inputs.
  __device__ __forceinline__ void multiply_by_exponents() {
    const uint32_t first = pass.first_index + first_index(0);
    auto product = [&](uint32_t j) {
      return v[j].times(exponent_at(first + frequencies(0, true).row(j), pass.log_whole));
    };
#pragma unroll
    for (uint32_t j = 0; j < 4; j++) {
      Fr last = product(j);
      v[j] = product(7 - j), v[7 - j] = last;
    }
  }
};

template <Kind K, Direction D, uint32_t Blocks>
static __global__ __launch_bounds__(kTileThreads, Blocks) void run_word_pass(Pass pass) {
  WordPass<K, D>(pass).run();
}

template <Kind K, Direction D> static int launch_word_pass(kiln_stream stream, Pass pass) {
  uint32_t top_levels = (pass.levels - 1) % kRoundLevels + 1;
  pass.top_is_untwisted = pass.first_bit + pass.levels == pass.log_size && !pass.root_node;
  // Without the twist that would make up for z(7), the inverse takes negated frequencies.
  pass.top_order = D == kForward ? Order::by_frequency(top_levels, 1, 0)
                                 : Order::by_frequency(top_levels, -1, !pass.top_is_untwisted);
  Grid grid{1u << (pass.log_size - kTileBits), kTileThreads, WordPass<K, D>::kSharedBytes};
  // With three blocks to a multiprocessor, a thread has the registers to read factors ahead. On an
  // H100 a fourth gains up to 8% in a large inverse transform, and otherwise only if it saves a
  // wave.
  uint32_t each = ceil_div(grid.blocks, stream.multiprocessors);
  bool four = D == kForward ? each == 4 : each >= 4;
  return launch(stream, grid, four ? run_word_pass<K, D, 4> : run_word_pass<K, D, 3>, pass);
}

} // namespace kiln::KILN_CURVE
