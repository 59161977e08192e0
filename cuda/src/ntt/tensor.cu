// Nine levels of the NTT, with every twiddle product on Hopper's tensor cores.
//
// With z(k) for the square of twiddle k, a pass at node H sets row k to the sum over i of row i
// times z(512H + k)^i. An MMA applies one factor to all the quads of a warp, so no factor may
// depend on the quad's digit (tensor_tile.cuh). As z is multiplicative on disjoint bits, these do:
//
//   outer round    split at node H, then multiply by z(8(8H + P))^Q
//   middle round   split at node 0, then multiply by z(8Q)^S
//   inner round    split at node 8(8H + P)
//
// An inverse pass is the transpose of that, with the inverse twiddles. A block stays on its
// multiprocessor, and makes the matrices of a node from the twiddle table when it comes to it.
#include "ntt/tensor_tile.cuh"
#include "ntt/twiddles.cuh"

using namespace kiln;

namespace {

// kRoot is KILN_STRIDED at node 0 alone, whose outer round needs fewer products.
enum Kind { kStrided = KILN_STRIDED, kTwisted = KILN_TWISTED, kAdjacent = KILN_ADJACENT, kRoot };

// A run is tiles of one node that one block takes in turn. A twisted pass makes the matrices of a
// run's columns at its start, and keeps them in global memory.
constexpr uint32_t kThreads = 32 * kTileWarps, kTwistedRunTiles = 64;

struct Scratch {
  BoxMap maps[2]; // by Round

  // One of these follows for each block.
  struct Columns {
    uint4 matrices[2 * kTwistedRunTiles][FactorMatrix::kFreshSize];
  };
};

constexpr uint32_t kFixedMatrices = 26, kNodeMatrices = 7 + 7 * 8;

struct Shared {
  char boxes[kTileWarps][kBoxBytes];
  Exchange exchange;
  uint4 fixed[kFixedMatrices][FactorMatrix::kSize];
  // The outer round's seven twiddles, and its eight factors for each Q but 0.
  uint4 node[kNodeMatrices][FactorMatrix::kSize];
  uint64_t barriers[kTileWarps];
};

static_assert(sizeof(Shared) <= 221 << 10, "see Tuning.CanTensorNTT");

// A team is blocks that take adjacent tiles at the same time, and so share lines and pages of DRAM.
struct Schedule {
  uint32_t tiles, team;
};

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ == 900

// Bit e is set if e is a product of two octal digits. All nodes need those powers of the 64th root.
constexpr uint64_t digit_products() {
  uint64_t products = 0;
  for (uint32_t i = 0; i < 64; i++)
    products |= uint64_t(1) << i / 8 * (i % 8);
  return products;
}
constexpr uint64_t kFixedExponents = digit_products();
static_assert(__builtin_popcountll(kFixedExponents) == kFixedMatrices);

// Writes a quarter of the matrix of a power of the table's root.
__device__ __noinline__ void make_matrix(uint4 *matrix, kiln_twiddles twiddles, uint32_t exponent,
                                         bool fresh) {
  FactorMatrix::store(matrix, threadIdx.x % 4, power_of_root(twiddles, exponent), fresh);
}

template <Kind K, bool Inverse> class Block {
  using Box = Boxes<K == kAdjacent>;
  static constexpr Round kFirst = Inverse ? kInner : kOuter, kLast = Inverse ? kOuter : kInner;
  // Stores trail their products by kLag registers. The compiler cannot move the load of a matrix
  // above a store, so without this each load's latency would show.
  static constexpr uint32_t kLag = 2;

  const kiln_tensor_pass pass;
  Shared &shared;
  Scratch &scratch;
  // The shuffle tells the compiler that the lanes agree.
  const uint32_t warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
  const uint32_t g = threadIdx.x / 4 % 8, t = threadIdx.x % 4;
  BoxBuffer<kBoxBytes> buffer{shared.boxes[warp], &shared.barriers[warp]};

  Pair v[8], next[8];
  FactorMatrix inner_twiddles[7], root_twiddles[3], next_columns[2];

public:
  __device__ __forceinline__ Block(const kiln_tensor_pass &pass, Shared &shared)
      : pass(pass), shared(shared), scratch(*as<Scratch>(pass.scratch)) {}

  // Takes every step-th tile from `tile` up to `end`.
  __device__ __forceinline__ void run(uint32_t tile, uint32_t end, uint32_t step) {
    buffer.open(scratch.maps, 2);
    buffer.start_load(&scratch.maps[kFirst], origin(kFirst, tile));
    make_fixed_matrices();
    receive();
    while (tile < end) {
      uint32_t run_end = min(end, (node_of(tile) + 1) << (pass.log_columns - 1));
      if (K == kTwisted) {
        run_end = min(run_end, tile + kTwistedRunTiles * step);
        make_column_matrices(tile, run_end, step);
      }
      make_node_matrices(pass.first_node + node_of(tile));
      fetch_columns(0);
#pragma unroll 1
      for (uint32_t done = 1; tile < run_end; tile += step, done++) {
        // The last tile is read again, and not used, which keeps branches out of the loop.
        uint32_t following = tile + step < end ? tile + step : tile;
        begin_tile();
        if (Inverse)
          join(following);
        else
          split(following);
        fetch_columns(done % kTwistedRunTiles);
        finish_tile(tile);
      }
    }
    buffer.await_stores();
  }

private:
  __device__ __forceinline__ uint32_t node_of(uint32_t tile) const {
    return tile >> (pass.log_columns - 1);
  }
  __device__ __forceinline__ uint32_t column_of(uint32_t tile) const {
    return 2 * tile & ((1u << pass.log_columns) - 1);
  }
  __device__ __forceinline__ BoxOrigin origin(Round round, uint32_t tile) const {
    return Box::origin(round, node_of(tile), column_of(tile), warp);
  }

  // Matrices. A quad makes one.

  __device__ __forceinline__ void make(uint4 *matrix, uint32_t exponent, bool fresh) const {
    make_matrix(matrix, pass.twiddles, Inverse ? -exponent : exponent, fresh);
  }

  __device__ __forceinline__ auto *column_matrices() const {
    return reinterpret_cast<Scratch::Columns *>(&scratch + 1)[blockIdx.x].matrices;
  }

  __device__ __forceinline__ void make_fixed_matrices() {
    uint32_t exponent = threadIdx.x / 4;
    if (kFixedExponents >> exponent & 1)
      make(fixed(exponent), exponent * exponent_of(pass.twiddles, 16), false);
    __syncthreads();
    if (K == kRoot) {
#pragma unroll
      for (uint32_t k = 1; k < 4; k++)
        root_twiddles[k - 1] = FactorMatrix::load(fixed(reverse_bits(k, 5)));
    }
  }

  __device__ __forceinline__ void make_node_matrices(uint32_t node) {
    uint32_t i = threadIdx.x / 4;
    auto in_heap = [&](uint32_t top, uint32_t place) {
      uint32_t depth = 31 - __clz(place + 1);
      return exponent_of(pass.twiddles, ((top - 1) << depth) + place + 1);
    };
    // The inner round's twiddles pass through the same memory, on their way to registers.
    __syncthreads();
    if (i < 7 * kTileWarps)
      make(shared.node[i], in_heap(8 * (8 * node + i / 7), i % 7), false);
    __syncthreads();
#pragma unroll
    for (uint32_t place = 0; place < 7; place++)
      inner_twiddles[place] = FactorMatrix::load(shared.node[7 * warp + place]);
    if (K == kRoot)
      return;
    __syncthreads();
    uint32_t p = (i + 1) % 8, q = (i + 1) / 8; // z(8X) is twiddle 4X
    if (i < kNodeMatrices)
      make(shared.node[i],
           q ? q * exponent_of(pass.twiddles, 4 * (8 * node + p)) : in_heap(node, i), false);
    __syncthreads();
  }

  // The barriers of make_node_matrices come between these writes and their reads.
  __device__ __forceinline__ void make_column_matrices(uint32_t first, uint32_t end,
                                                       uint32_t step) {
    uint32_t base = exponent_of(pass.twiddles, (pass.first_node + node_of(first)) << 17);
    __syncthreads();
#pragma unroll 1
    for (uint32_t i = threadIdx.x / 4, tile; (tile = first + i / 2 * step) < end; i += kThreads / 4)
      make(column_matrices()[i], base * (column_of(tile) + i % 2), true);
  }

  __device__ __forceinline__ void fetch_columns(uint32_t place_in_run) {
    if (K == kTwisted) {
      auto *matrices = column_matrices() + 2 * place_in_run;
      next_columns[0] = FactorMatrix::load<true>(matrices[0]);
      next_columns[1] = FactorMatrix::load<true>(matrices[1]);
    }
  }

  // The matrix of a power of the 64th root.
  __device__ __forceinline__ uint4 *fixed(uint32_t exponent) const {
    return shared.fixed[__popcll(kFixedExponents & ((uint64_t(1) << exponent) - 1))];
  }

  __device__ __forceinline__ auto root_twiddle() const {
    return [this](uint32_t k) {
      return K == kRoot ? root_twiddles[k - 1] : FactorMatrix::load(fixed(reverse_bits(k, 5)));
    };
  }
  __device__ __forceinline__ auto outer_twiddle() const {
    return [this](uint32_t place) { return FactorMatrix::load(shared.node[place]); };
  }
  __device__ __forceinline__ auto inner_twiddle() const {
    return [this](uint32_t place) { return inner_twiddles[place]; };
  }

  // Multiplies register j by the factor that follows the outer or the middle round.
  __device__ __forceinline__ void twist(Round round, uint32_t j) {
    if (round == kOuter && K != kRoot) {
      // Warp 0 multiplies by 1, which keeps it in step with the others and clears its overflows.
      const uint4 *first = warp ? shared.node[8 * warp - 1] : fixed(0);
      v[j].multiply(FactorMatrix::load(first + j * (warp ? FactorMatrix::kSize : 0)));
    } else if (j) {
      v[j].multiply(FactorMatrix::load(fixed(warp * reverse_bits(j, 3))));
    }
  }

  // Rounds.

  __device__ __forceinline__ void put(Round round, uint32_t j) {
    uint32_t index = 4 * Exchange::slot(round, j, warp, g) + t;
    shared.exchange.store(index, index, v[j]);
  }
  __device__ __forceinline__ void get(Round round, uint32_t j) {
    v[j] = shared.exchange.load(4 * Exchange::slot(round, j, warp, g) + t);
  }

  // A tile's first store waits until all warps have finished with the tile before.
  __device__ __forceinline__ void twist_and_put(Round round) {
#pragma unroll
    for (uint32_t j = 0; j < 8 + kLag; j++) {
      if (j < 8)
        twist(round, j);
      if (j == kLag && round == kFirst)
        __syncthreads();
      if (j >= kLag)
        put(round, j - kLag);
    }
  }

  __device__ __forceinline__ void get_and_twist(Round round) {
#pragma unroll
    for (int j = 7; j >= 0; j--)
      get(round, j), twist(round, j);
  }

  // Register 0 enters each result of a round once. With M for kMostOverflow, the results'
  // overflows are from -8M to 19M without the bias, so with it they suit nearly_reduced.
  __device__ __forceinline__ void add_bias() {
    constexpr uint32_t kMost = FactorMatrix::kMostOverflow;
    static_assert(8 * kMost < kBiasOverflow && kBiasOverflow + 19 * kMost < 1 << 19);
    v[0] = {{v[0].of[0] + bias_quarter(t), v[0].of[1] + bias_quarter(t)}};
  }

  __device__ __forceinline__ void split(uint32_t following) {
    if (K == kRoot)
      split_root(v, root_twiddle());
    else
      split_eight<K != kTwisted>(v, outer_twiddle());
    twist_and_put(kOuter);
    buffer.start_load(&scratch.maps[kFirst], origin(kFirst, following));
    __syncthreads();

#pragma unroll
    for (uint32_t i = 0; i < 8; i++)
      get(kMiddle, (i / 2 ^ 2) + i % 2 * 4); // in the order of their use
    split_root(v, root_twiddle());
    twist_and_put(kMiddle);
    __syncthreads();

#pragma unroll
    for (uint32_t j = 0; j < 8; j++)
      get(kInner, j ^ 4);
    add_bias();
    split_eight<false>(v, inner_twiddle());
  }

  __device__ __forceinline__ void join(uint32_t following) {
    join_eight(v, inner_twiddle());
    __syncthreads();
#pragma unroll
    for (uint32_t j = 0; j < 8; j++)
      put(kInner, j);
    buffer.start_load(&scratch.maps[kFirst], origin(kFirst, following));
    __syncthreads();

    get_and_twist(kMiddle);
    join_root(v, root_twiddle());
#pragma unroll
    for (uint32_t i = 0; i < 8; i++)
      put(kMiddle, i / 2 + i % 2 * 4);
    __syncthreads();

    get_and_twist(kOuter);
    if (K == kRoot) {
      add_bias();
      join_root(v, root_twiddle());
    } else {
      join_eight(v, outer_twiddle()); // Each result is a sum of products, so it needs no bias.
    }
  }

  // Input and output.

  __device__ __forceinline__ void receive() {
    buffer.await_load();
#pragma unroll
    for (uint32_t i = 0; i < 16; i++) {
      uint32_t place =
          Box::place(Box::offset(kFirst, 0, g, 0) + 8 * t, Box::offset(kFirst, i / 2, 0, i % 2));
      uint64_t words = *reinterpret_cast<const uint64_t *>(buffer.bytes + place);
      next[i / 2].of[i % 2] = {uint32_t(words), uint32_t(words >> 32), 0};
    }
    __syncwarp();
  }

  // A column's factor commutes with the pass, so both directions apply it to fresh values.
  __device__ __forceinline__ void begin_tile() {
#pragma unroll
    for (uint32_t j = 0; j < 8; j++)
      v[j] = next[j];
    if (K == kTwisted) {
#pragma unroll
      for (uint32_t j = 0; j < 8; j++)
        next_columns[j % 2].template multiply<true>(v[j & 6].of[j % 2], v[j | 1].of[j % 2]);
    }
  }

  // Lane 8j + g takes both columns of quad g's registers j and j + 4, and reduces them.
  __device__ __forceinline__ void finish_tile(uint32_t tile) {
    __syncwarp();
#pragma unroll
    for (uint32_t j = 0; j < 8; j++)
      shared.exchange.store_quarters(Exchange::own_slots(kLast, j, warp), g, t, v[j]);
    __syncwarp();
    const uint32_t j = threadIdx.x / 8 % 4, quad = threadIdx.x % 8;
    Fr results[4];
    uint32_t top = 0;
#pragma unroll
    for (uint32_t i = 0; i < 4; i += 2) {
      Quarter columns[2][4];
      shared.exchange.load_quarters(columns, Exchange::own_slots(kLast, j + 2 * i, warp), quad);
      results[i] = nearly_reduced(columns[0]), results[i + 1] = nearly_reduced(columns[1]);
      top = max(top, max(results[i].w[7], results[i + 1].w[7]));
    }
    if (top >= Fr::modulus(7)) {
#pragma unroll
      for (Fr &result : results)
        result = result.reduced();
    }
    if (K == kAdjacent && !Inverse && pass.by_exponents) {
      uint32_t column_bit = pass.log_nodes + kRowBits;
      uint32_t first = column_of(tile) << column_bit | node_of(tile) << kRowBits | 64 * warp;
#pragma unroll
      for (uint32_t i = 0; i < 4; i++)
        results[i] = results[i].times(exponent_at(
            first | i % 2 << column_bit | 8 * quad | j | i / 2 * 4, column_bit + pass.log_columns));
    }

    receive();
#pragma unroll
    for (uint32_t i = 0; i < 8; i++) {
      const uint32_t *w = results[i / 2].w + i % 2 * 4;
      uint32_t place = Box::place(Box::offset(kLast, j, quad, 0),
                                  Box::offset(kLast, i / 4 * 4, 0, i / 2 % 2) + i % 2 * 16);
      *reinterpret_cast<uint4 *>(buffer.bytes + place) = {w[0], w[1], w[2], w[3]};
    }
    buffer.start_store(&scratch.maps[kLast], origin(kLast, tile));
  }
};

#endif

template <Kind K, bool Inverse>
__global__ __launch_bounds__(kThreads, 1) void run_tensor_pass(kiln_tensor_pass pass,
                                                               Schedule schedule) {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ == 900
  uint32_t teams = gridDim.x / schedule.team, team = blockIdx.x / schedule.team;
  uint32_t steps = ceil_div(schedule.tiles, schedule.team);
  uint32_t first = team * steps / teams * schedule.team + blockIdx.x % schedule.team;
  uint32_t end = min(schedule.tiles, (team + 1) * steps / teams * schedule.team);
  // With no static shared memory before it, the dynamic kind is aligned to 1 KiB.
  if (first < end)
    Block<K, Inverse>(pass, *reinterpret_cast<Shared *>(dynamic_shared()))
        .run(first, end, schedule.team);
#else
  __trap();
#endif
}

template <Kind K> int launch_tensor_pass(kiln_stream stream, const kiln_tensor_pass &pass) {
  for (Round round : {kOuter, kInner})
    KILN_TRY(write_box_map(stream, as<Scratch>(pass.scratch)->maps + round,
                           Boxes<K == kAdjacent>::shape(round, pass.values, 1u << pass.log_nodes,
                                                        1u << pass.log_columns)));
  // Smaller teams change nodes less often. The adjacent pass's tiles share nothing.
  uint32_t blocks = stream.multiprocessors;
  uint32_t team = K == kAdjacent ? 1 : K == kTwisted ? std::min(blocks, 4u) : blocks;
  return launch(stream, {blocks / team * team, kThreads, sizeof(Shared)},
                pass.inverse ? run_tensor_pass<K, true> : run_tensor_pass<K, false>, pass,
                Schedule{1u << (pass.log_nodes + pass.log_columns - 1), team});
}

} // namespace

uint64_t kiln_tensor_pass_scratch_bytes(int multiprocessors) {
  return sizeof(Scratch) + multiprocessors * sizeof(Scratch::Columns);
}

int kiln_ntt_tensor_pass(kiln_stream stream, kiln_tensor_pass pass) {
  uint64_t nodes_end = pass.first_node + (uint64_t(1) << pass.log_nodes);
  uint64_t twiddles_end = nodes_end << (pass.kind == KILN_TWISTED ? 17 : 8);
  KILN_TRY(require_bls12_381(stream));
  if (pass.log_columns == 0 || twiddles_end > uint64_t(1) << table_bits(pass.twiddles) ||
      (pass.by_exponents && (pass.kind != KILN_ADJACENT || pass.inverse)))
    return cudaErrorInvalidValue;
  switch (pass.kind) {
  case KILN_STRIDED:
    return nodes_end == 1 ? launch_tensor_pass<kRoot>(stream, pass)
                          : launch_tensor_pass<kStrided>(stream, pass);
  case KILN_TWISTED:
    return launch_tensor_pass<kTwisted>(stream, pass);
  case KILN_ADJACENT:
    return launch_tensor_pass<kAdjacent>(stream, pass);
  }
  return cudaErrorInvalidValue;
}
