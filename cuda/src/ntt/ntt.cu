// The NTT as repeated splitting of a modulus. Node k of the tree is x^m - t[k]^2, where
// t[k] is twiddle k, and its children 2k and 2k+1 are x^(m/2) -+ t[k]. Node 0 is x^n - 1
// and node 1 is x^n + 1, so the coset costs nothing, and no twiddles lie between passes.
#include "ntt/twiddles.cuh"

using namespace kiln;

namespace {

// A level is the n/2 butterflies of one index bit, and a pass is one kernel launch of several
// levels. In a round, a thread takes its 2^3 values through three levels in registers.
constexpr uint32_t kRoundBits = 3;
// A block holds a tile of 2^10 values, or of 2^11 where that is faster on an H100. The
// strided inverse pass would spill with fewer than 168 registers.
template <bool Inverse, bool Adjacent> constexpr uint32_t kTileBits = Inverse || Adjacent ? 10 : 11;
template <bool Inverse, bool Adjacent> constexpr uint32_t kBlocks = Adjacent ? 4 : Inverse ? 3 : 2;
constexpr uint32_t kLeastTiledBits = 11;
constexpr uint32_t kLevelsPerPass = 9;
// Each count of planes is a set of kernels, and these are the slowest to compile.
constexpr uint32_t kMostPlanes = KILN_FILECOIN_CURVE ? 2 : 1;

struct Transform {
  Fr *values;
  kiln_twiddles twiddles;
  uint32_t log_size;
  uint32_t root_node; // of the tree, shifted above the bits of an index
  // An inverse transform may first multiply its input by factors.
  const Fr *factors = nullptr;

  __device__ Fr twiddle(uint32_t node) const { return twiddle_of(twiddles, node); }

  // The node whose split pairs `index` with the index that differs in `bit`.
  __device__ uint32_t node(uint32_t index, uint32_t bit) const {
    return (root_node | index) >> (bit + 1);
  }
};

// The levels for index bits first_bit to first_bit + levels. A block's tile spans the lowest
// column_bits of the index, and the rest of its tile_bits from first_bit up. The pass with
// first_bit = 0 is called adjacent, and the others strided.
struct Pass {
  uint32_t first_bit, levels, column_bits, tile_bits;

  __device__ uint32_t index(uint32_t place) const {
    uint32_t gap = first_bit - column_bits;
    uint32_t low = (blockIdx.x & ((1u << gap) - 1)) << column_bits;
    uint32_t high = (blockIdx.x >> gap) << (gap + tile_bits);
    return high | (place >> column_bits) << first_bit | low | (place & ((1u << column_bits) - 1));
  }
};

// Values in shared memory, as two planes of 16 bytes, or as one through which their halves pass
// in turn. The swizzle keeps eight neighbouring threads on different banks in every round.
struct Tile {
  uint4 *planes;
  uint32_t size;

  __device__ void store(uint32_t place, const Fr &v) {
    place ^= place >> 3 & 7;
    planes[place] = {v.w[0], v.w[1], v.w[2], v.w[3]};
    planes[size + place] = {v.w[4], v.w[5], v.w[6], v.w[7]};
  }

  __device__ Fr load(uint32_t place) const {
    place ^= place >> 3 & 7;
    uint4 a = planes[place], b = planes[size + place];
    return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
  }

  // Trades the block's values through one plane: v[j] goes to place from(j), and comes from to(j).
  template <class From, class To> __device__ __forceinline__ void trade(Fr *v, From from, To to) {
    auto at = [&](uint32_t place) -> uint4 & { return planes[place ^ (place >> 3 & 7)]; };
#pragma unroll
    for (uint32_t word = 0; word < 8; word += 4) {
      // The first stores need no barrier: each is to a place that this thread read last.
      if (word)
        __syncthreads();
#pragma unroll
      for (uint32_t j = 0; j < 8; j++)
        at(from(j)) = {v[j].w[word], v[j].w[word + 1], v[j].w[word + 2], v[j].w[word + 3]};
      __syncthreads();
#pragma unroll
      for (uint32_t j = 0; j < 8; j++) {
        uint4 half = at(to(j));
        v[j].w[word] = half.x, v[j].w[word + 1] = half.y;
        v[j].w[word + 2] = half.z, v[j].w[word + 3] = half.w;
      }
    }
  }
};

// Twiddle 0, which is 1 and needs no multiplication.
struct Unit {
  __device__ __forceinline__ Fr operator*(const Fr &value) const { return value; }
};

template <bool Inverse, class Twiddle>
__device__ __forceinline__ void butterfly(Fr &x, Fr &y, const Twiddle &twiddle) {
  Fr term = Inverse ? y : twiddle * y, difference = x - term;
  x = x + term;
  y = Inverse ? twiddle * difference : difference;
}

// In the adjacent pass a twiddle costs a product. Those that several threads use are
// made once, one by each thread, and laid out as a heap under the tile's own node.
__device__ void share_twiddles(Fr *shared, const Transform &transform, const Pass &pass) {
  uint32_t slot = max(threadIdx.x, 1u), depth = 31 - __clz(slot);
  uint32_t top = transform.node(pass.index(0), pass.tile_bits - 1);
  shared[threadIdx.x] = transform.twiddle((top << depth) + slot - (1u << depth));
  __syncthreads();
}

// A pass, on the thread's eight values v. A Fused forward pass leaves its results there, and a
// Fused inverse pass finds its input there.
template <bool Inverse, bool Adjacent, uint32_t Planes, bool Fused>
__device__ __forceinline__ void run_rounds(Fr *v, const Transform &transform, const Pass &pass) {
  Tile tile{dynamic_shared(), 1u << pass.tile_bits};
  Fr *shared_twiddles = reinterpret_cast<Fr *>(tile.planes + Planes * tile.size);
  if (Adjacent)
    share_twiddles(shared_twiddles, transform, pass);

  const uint32_t rounds = ceil_div(pass.levels, kRoundBits), end = pass.column_bits + pass.levels;
  uint32_t last_base = 0, last_low = 0;
#pragma unroll 1
  for (uint32_t step = 0; step < rounds; step++) {
    // The round's levels are the tile's bits from `from` up. The thread's eight values differ
    // in the three bits from `low` up.
    uint32_t from = pass.column_bits + kRoundBits * (Inverse ? step : rounds - 1 - step);
    uint32_t low = min(from, pass.tile_bits - kRoundBits);
    uint32_t base = (threadIdx.x >> low) << (low + kRoundBits) | (threadIdx.x & ((1u << low) - 1));

    if (Planes == 1 && step) {
      tile.trade(
          v, [=](uint32_t j) { return last_base | j << last_low; },
          [=](uint32_t j) { return base | j << low; });
    } else if (step || !(Fused && Inverse)) {
#pragma unroll
      for (uint32_t j = 0; j < 8; j++)
        v[j] = step ? tile.load(base | j << low) : transform.values[pass.index(base | j << low)];
    }
    last_base = base, last_low = low;
    if (Inverse && Adjacent && !Fused && step == 0 && transform.factors) {
#pragma unroll
      for (uint32_t j = 0; j < 8; j++)
        v[j] = v[j] * transform.factors[pass.index(base | j << low)];
    }

#pragma unroll
    for (uint32_t level = 0; level < kRoundBits; level++) {
      const uint32_t own_bit = Inverse ? level : kRoundBits - 1 - level, half = 1u << own_bit;
      uint32_t bit = low + own_bit;
      if (bit < from || bit >= end)
        continue;
#pragma unroll
      for (uint32_t group = 0; group < 8; group += 2 * half) {
        uint32_t place = base | group << low;
        uint32_t node = transform.node(pass.index(place), bit - pass.column_bits + pass.first_bit);
        auto split = [&](const auto twiddle) {
#pragma unroll
          for (uint32_t j = group; j < group + half; j++)
            butterfly<Inverse>(v[j], v[j + half], twiddle);
        };
        if constexpr (Adjacent)
          split(bit >= kRoundBits ? shared_twiddles[(tile.size | place) >> (bit + 1)]
                                  : transform.twiddle(node));
        else if (group == 0 && node == 0)
          split(Unit{});
        else
          split(low_factors(transform.twiddles)[node]);
      }
    }

    bool last = step + 1 == rounds;
#pragma unroll
    for (uint32_t j = 0; j < 8; j++) {
      if (last && (Inverse || !Fused))
        transform.values[pass.index(base | j << low)] = v[j];
      else if (!last && Planes == 2)
        tile.store(base | j << low, v[j]);
    }
    if (Planes == 2 && !last)
      __syncthreads();
  }
}

template <bool Inverse, bool Adjacent, uint32_t Planes>
__global__ __launch_bounds__(1 << (kTileBits<Inverse, Adjacent> - kRoundBits),
                             (kBlocks<Inverse, Adjacent>)) void run_pass(Transform transform,
                                                                         Pass pass) {
  Fr v[8];
  run_rounds<Inverse, Adjacent, Planes, false>(v, transform, pass);
}

// One plane costs three barriers a round, not one, so it is for cards on which two would leave
// a multiprocessor short of blocks.
template <uint32_t Blocks, class Kernel, class... Args>
int launch_tiles(kiln_stream stream, uint32_t log_size, const Pass &pass, Kernel one_plane,
                 Kernel two_planes, Args... args) {
  uint32_t threads = 1u << (pass.tile_bits - kRoundBits);
  uint32_t plane_bytes = sizeof(uint4) << pass.tile_bits;
  uint32_t twiddle_bytes = pass.first_bit == 0 ? threads * sizeof(Fr) : 0;
  Grid grid{1u << (log_size - pass.tile_bits), threads, 2 * plane_bytes + twiddle_bytes};
  if (kMostPlanes == 2 && blocks_fit(stream, Blocks, grid.shared_bytes))
    return launch(stream, grid, two_planes, args...);
  grid.shared_bytes -= plane_bytes;
  return launch(stream, grid, one_plane, args...);
}

template <bool Inverse, bool Adjacent>
int launch_pass(kiln_stream stream, const Transform &transform, const Pass &pass) {
  return launch_tiles<kBlocks<Inverse, Adjacent>>(
      stream, transform.log_size, pass, run_pass<Inverse, Adjacent, 1>,
      run_pass<Inverse, Adjacent, kMostPlanes>, transform, pass);
}

// One level, for transforms smaller than a tile.
template <bool Inverse> __global__ void run_level(Transform transform, uint32_t bit) {
  uint32_t i = thread_index(), half = 1u << bit;
  uint32_t index = (i >> bit) << (bit + 1) | (i & (half - 1));
  butterfly<Inverse>(transform.values[index], transform.values[index + half],
                     transform.twiddle(transform.node(index, bit)));
}

__global__ void multiply_by_factors(Fr *values, const Fr *factors, uint32_t count) {
  if (uint32_t i = thread_index(); i < count)
    values[i] = values[i] * factors[i];
}

template <bool Inverse> int run_small(kiln_stream stream, const Transform &transform) {
  uint32_t log_size = transform.log_size;
  if (transform.factors)
    KILN_TRY(EntryPoints::multiply(stream, address_of(transform.values),
                                   address_of(transform.factors), 1u << log_size));
  for (uint32_t level = 0; level < log_size; level++)
    KILN_TRY(launch(stream, {1, 1u << (log_size - 1)}, run_level<Inverse>, transform,
                    Inverse ? level : log_size - 1 - level));
  return cudaSuccess;
}

// The adjacent pass takes a tenth level only where that saves a pass.
Pass adjacent_pass(uint32_t log_size) {
  return {0, kLevelsPerPass + (log_size % kLevelsPerPass == 1), 0, kTileBits<false, true>};
}

// The levels of the index bits from first_bit up.
template <bool Inverse>
int run_strided(kiln_stream stream, const Transform &transform, uint32_t first_bit) {
  constexpr uint32_t tile_bits = kTileBits<Inverse, false>;
  uint32_t log_size = transform.log_size, count = ceil_div(log_size - first_bit, kLevelsPerPass);
  // Strided passes read their twiddles from the low table alone.
  if (log_size - first_bit > transform.twiddles.low_bits)
    return cudaErrorInvalidValue;
  Pass passes[3];
  for (uint32_t i = 0, bit = first_bit; i < count; i++) {
    uint32_t levels = ceil_div(log_size - bit, count - i);
    passes[i] = {bit, levels, tile_bits - levels, tile_bits};
    bit += levels;
  }
  for (uint32_t step = 0; step < count; step++)
    KILN_TRY((
        launch_pass<Inverse, false>(stream, transform, passes[Inverse ? step : count - 1 - step])));
  return cudaSuccess;
}

template <bool Inverse> int run(kiln_stream stream, const Transform &transform) {
  if (transform.log_size < kLeastTiledBits)
    return run_small<Inverse>(stream, transform);
  Pass adjacent = adjacent_pass(transform.log_size);
  if (!Inverse)
    KILN_TRY(run_strided<false>(stream, transform, adjacent.levels));
  KILN_TRY((launch_pass<Inverse, true>(stream, transform, adjacent)));
  return Inverse ? run_strided<true>(stream, transform, adjacent.levels) : cudaSuccess;
}

} // namespace

int EntryPoints::ntt(kiln_stream stream, kiln_ptr values, uint32_t log_size, uint32_t first_bit,
                     int inverse, int coset, kiln_twiddles twiddles, kiln_ptr factors) {
  if (log_size > table_bits(twiddles) || (factors && (!inverse || first_bit)) ||
      (first_bit && (first_bit < kLeastTiledBits || first_bit > log_size)))
    return cudaErrorInvalidValue;
  Transform transform{as<Fr>(values), twiddles, log_size, coset ? 1u << log_size : 0,
                      as<Fr>(factors)};
  if (first_bit)
    return (inverse ? run_strided<true> : run_strided<false>)(stream, transform, first_bit);
  return inverse ? run<true>(stream, transform) : run<false>(stream, transform);
}

int EntryPoints::multiply(kiln_stream stream, kiln_ptr values, kiln_ptr factors, uint32_t count) {
  return launch(stream, cover(count, 256), multiply_by_factors, as<Fr>(values), as<Fr>(factors),
                count);
}

#if KILN_FILECOIN_CURVE

namespace {

constexpr uint32_t kFusedBlocks = 3; // Four are slightly slower on an H200.

// The middle of a differentiation: the adjacent passes of both transforms, and between them the
// product with the exponents. A thread ends the one and begins the other with the same eight
// adjacent values, so they make one trip through global memory in place of two.
template <uint32_t Planes>
__global__ __launch_bounds__(1 << (kTileBits<false, true> - kRoundBits),
                             kFusedBlocks) void run_fused_passes(Transform forward,
                                                                 Transform inverse, Pass pass) {
  Fr v[8];
  run_rounds<false, true, Planes, true>(v, forward, pass);
#pragma unroll
  for (uint32_t j = 0; j < 8; j++)
    v[j] = v[j].times(exponent_at(pass.index(8 * threadIdx.x + j), forward.log_size));
  __syncthreads(); // The shared twiddles are replaced next.
  run_rounds<true, true, Planes, true>(v, inverse, pass);
}

__global__ void multiply_by_exponents(Fr *values, uint32_t log_size) {
  values[threadIdx.x] = values[threadIdx.x].times(exponent_at(threadIdx.x, log_size));
}

} // namespace

int kiln_differentiate(kiln_stream stream, kiln_ptr values, uint32_t log_size,
                       kiln_twiddles forward, kiln_twiddles inverse) {
  KILN_TRY(require_bls12_381(stream));
  if (log_size > std::min(table_bits(forward), table_bits(inverse)))
    return cudaErrorInvalidValue;
  Transform there{as<Fr>(values), forward, log_size, 0}, back{as<Fr>(values), inverse, log_size, 0};
  if (log_size < kLeastTiledBits) {
    KILN_TRY(run_small<false>(stream, there));
    KILN_TRY(launch(stream, {1, 1u << log_size}, multiply_by_exponents, there.values, log_size));
    return run_small<true>(stream, back);
  }
  Pass adjacent = adjacent_pass(log_size);
  KILN_TRY(run_strided<false>(stream, there, adjacent.levels));
  KILN_TRY((launch_tiles<kFusedBlocks>(stream, log_size, adjacent, run_fused_passes<1>,
                                       run_fused_passes<2>, there, back, adjacent)));
  return run_strided<true>(stream, back, adjacent.levels);
}

#endif
