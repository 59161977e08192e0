// Scalars as Eisenstein digits.
//
// A scalar w with w^2 + w + 1 = 0 multiplies a point at the cost of one product in Fp. So a scalar
// may be any a + bw that equals it modulo r, and its digits in a real base M may be such numbers
// too. Digits that differ by one of the six units +-w^u share a cell, where binary digits share a
// bucket with their negatives alone.
//
// The size of a + bw is the largest of |2a - b|, |2b - a| and |a + b|. Numbers of size at most m
// form a hexagon: those that are no nearer to another multiple of m than to 0.
#include "field/fr.cuh"
#include "msm/batch.cuh"

using namespace kiln;

namespace {

using Half = unsigned __int128;

// A number in [0, 1), in kFractionWords words. Rounding looks at its top bits alone.
constexpr int kFractionWords = 5, kRoundingBits = 28;

// The nearest of 0, 1, w and 1 + w to a + bw, for the top bits of two fractions. What is left has a
// size below 1 + 2^-25.
struct Rounding {
  bool a, b;

  static __device__ __forceinline__ Rounding nearest(int a, int b) {
    int to_one = 2 * a - b, to_w = 2 * b - a, to_both = a + b;
    bool away = max(max(to_one, to_w), to_both) > 1 << kRoundingBits;
    return {away && to_w <= to_both, away && to_one <= to_both};
  }
};

// The product of two numbers, of which the compiler drops the words that are zero or unused.
template <int N, int M> struct Product {
  uint32_t w[N + M] = {};

  template <class A, class B> __device__ __forceinline__ Product(A a, B b) {
#pragma unroll
    for (int j = 0; j < M; j++) {
      uint64_t carry = 0;
#pragma unroll
      for (int i = 0; i < N; i++)
        w[i + j] = carry = (carry >> 32) + w[i + j] + uint64_t(a(i)) * b(j);
      w[N + j] = carry >> 32;
    }
  }

  // The 32 bits from bit 32i - 2 up.
  __device__ __forceinline__ uint32_t quadrupled(int i) const {
    return __funnelshift_l(w[i - 1], w[i], 2);
  }
};

template <class Word> __device__ __forceinline__ Half half_from(Word word) {
  return Half(uint64_t(word(3)) << 32 | word(2)) << 64 | (uint64_t(word(1)) << 32 | word(0));
}

// s c / r, given 2^286 c / r. It falls short by under 2^-29.
struct Quotient {
  Half whole;
  int fraction;

  template <class Word> __device__ __forceinline__ Quotient(const Fr &s, Word c_over_r) {
    Product<5, 5> product([&](int i) { return s.w[3 + i]; }, c_over_r);
    whole = half_from([&](int i) { return product.quadrupled(6 + i); });
    fraction = product.quadrupled(5) >> (32 - kRoundingBits);
  }
};

// One coordinate of what the digits so far leave: fraction - rounded_up.
struct Remainder {
  uint32_t fraction[kFractionWords];
  bool rounded_up;

  // value / M^W, for a value in two's complement. Its error is below 2^-157, and M^W below 2^150,
  // so the last digit's rounding removes it.
  __device__ __forceinline__ Remainder(Half value, const kiln_radix &radix)
      : rounded_up(value >> 127) {
    Half magnitude = rounded_up ? -value : value;
    Product<4, 5> product([=](int i) { return uint32_t(magnitude >> 32 * i); },
                          [&](int i) { return radix.reciprocal[i]; });
#pragma unroll
    for (int i = 0; i < kFractionWords; i++)
      fraction[i] = product.quadrupled(4 + i) ^ -uint32_t(rounded_up);
  }

  // Multiplies by the base, and returns the floor.
  __device__ __forceinline__ int shift(uint32_t base) {
    uint64_t carry = 0;
#pragma unroll
    for (int i = 0; i < kFractionWords; i++)
      fraction[i] = carry = (carry >> 32) + uint64_t(fraction[i]) * base;
    return int(carry >> 32) - (rounded_up ? base : 0);
  }

  __device__ __forceinline__ int top() const {
    return fraction[kFractionWords - 1] >> (32 - kRoundingBits);
  }
};

// The bucket of the digit a + bw, negated if the point is to be, or 0 for a zero digit.
__device__ __forceinline__ int signed_bucket(Kite kite, int a, int b) {
  // The digit is (a - b) + bt. Dividing it by w rotates (a - b, b, -a), and just one rotation
  // starts with a nonzero number that the next does not oppose in sign.
  auto starts = [](int x, int y) { return x != 0 && x * y >= 0; };
  bool unturned = starts(a - b, b), once = starts(b, -a);
  int x = unturned ? a - b : once ? b : -a, y = unturned ? b : once ? -a : a - b;
  int bucket = Kite::kTurns * kite.cell(abs(x), abs(y)) + (unturned ? 2 : once);
  return x > 0 ? bucket : x < 0 ? -bucket : 0;
}

// Calls put(window, signed bucket) for each digit of s, from the top down.
//
// The multiples of p = c1 - c2 - c2 w are zero modulo r, and s / p is s (c1 + c2 w) / r. Taking the
// nearest multiple off s leaves a size of at most c1 (1 + 2^-24), so about 1 after dividing by M^W.
// A digit is the nearest number to M times the remainder, so its size is at most M + 1.
template <class Put>
__device__ __forceinline__ void expand(const Fr &s, const kiln_radix &radix, Put put) {
  Quotient first(s, [](int i) { return LatticeParams::c1_over_r(i); });
  Quotient second(s, [](int i) { return LatticeParams::c2_over_r(i); });
  Rounding up = Rounding::nearest(first.fraction, second.fraction);
  Half k1 = first.whole + up.a, k2 = second.whole + up.b;
  Half c1 = half_from([](int i) { return LatticeParams::c1(i); });
  Half c2 = half_from([](int i) { return LatticeParams::c2(i); });
  Remainder a(half_from([&](int i) { return s.w[i]; }) - k1 * (c1 - c2) - k2 * c2, radix);
  Remainder b(k1 * c2 - k2 * c1, radix);
#pragma unroll 1
  for (int window = radix.windows - 1; window >= 0; window--) {
    int floor_a = a.shift(radix.base), floor_b = b.shift(radix.base);
    up = Rounding::nearest(a.top(), b.top());
    a.rounded_up = up.a, b.rounded_up = up.b;
    put(window, signed_bucket({radix.side}, floor_a + up.a, floor_b + up.b));
  }
}

constexpr uint32_t kThreads = 128, kEach = 4, kScalars = kThreads * kEach, kMostWords = 10;

// Has the top bit of each digit set, which takes it from two's complement to the prepared form.
struct Bias {
  uint32_t w[kMostWords] = {};

  explicit Bias(const kiln_radix &radix) {
    for (uint32_t bit = radix.bits - 1; bit < radix.windows * radix.bits; bit += radix.bits)
      w[bit / 32] |= 1u << bit % 32;
  }
};

// A block lists its nonzero scalars, so that its lanes are busy however the zeros lie. It reads all
// its scalars before it writes over any.
__global__ __launch_bounds__(kThreads) void write_digits(kiln_digits dst, kiln_scalars scalars,
                                                         kiln_radix radix, Bias bias, bool scaled) {
  __shared__ uint32_t words[kMostWords][kScalars], listed;
  __shared__ uint16_t list[kScalars];
  if (threadIdx.x == 0)
    listed = 0;
  constexpr uint32_t kUnwanted = ~0u;
  uint32_t places[kEach];
  Fr values[kEach];
#pragma unroll
  for (uint32_t k = 0; k < kEach; k++) {
    uint32_t i = blockIdx.x * kScalars + k * kThreads + threadIdx.x;
    places[k] = i < scalars.count ? i : kUnwanted;
    if (i < scalars.count && scalars.selection) {
      SelectionWord word = as<SelectionWord>(scalars.selection)[i / 32];
      places[k] = word.has(i % 32) ? word.rank(i % 32) : kUnwanted;
    }
    values[k] = places[k] == kUnwanted ? Fr::zero() : as<Fr>(scalars.a)[i];
  }
  __syncthreads();
#pragma unroll
  for (uint32_t k = 0; k < kEach; k++) {
    uint32_t own = k * kThreads + threadIdx.x, lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (uint32_t word = 0; word < kMostWords; word++)
      words[word][own] = word < kPreparedWords ? values[k].w[word] : 0;
    uint32_t nonzero = __ballot_sync(~0u, !values[k].is_zero());
    uint32_t at = __shfl_sync(~0u, lane ? 0 : atomicAdd(&listed, __popc(nonzero)), 0);
    if (nonzero >> lane & 1)
      list[at + __popc(nonzero & ((1u << lane) - 1))] = own;
  }
  __syncthreads();

#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < listed; i += kThreads) {
    uint32_t own = list[i];
    Fr value = Fr::from([&](int word) { return words[word][own]; });
    if (scaled)
      value = value * to_fr(scalars.a_scale);
    // Each digit enters at the bottom of a register, and a word leaves once it is whole.
    uint64_t pending = 0;
    expand(value, radix, [&](uint32_t window, int digit) {
      uint32_t bit = window * radix.bits, top_word = (bit + radix.bits - 1) / 32;
      pending = pending << radix.bits | (digit & ((1u << radix.bits) - 1));
      if (32 * top_word >= bit)
        words[top_word][own] = pending >> (32 * top_word - bit);
    });
  }
  __syncthreads();

#pragma unroll
  for (uint32_t k = 0; k < kEach; k++) {
    if (places[k] == kUnwanted)
      continue;
#pragma unroll
    for (uint32_t word = 0; word < kMostWords; word++)
      if (word < kPreparedWords || word < kPreparedWords + dst.spill_words)
        *PreparedWords(dst, places[k], word).first =
            words[word][k * kThreads + threadIdx.x] ^ bias.w[word];
  }
}

__global__ void combine(Fr *dst, kiln_scalars scalars) {
  if (uint32_t i = thread_index(); i < scalars.count)
    dst[i] = as<Fr>(scalars.a)[i] * to_fr(scalars.a_scale) +
             as<Fr>(scalars.b)[i] * to_fr(scalars.b_scale);
}

} // namespace

int EntryPoints::msm_prepare_eisenstein(kiln_stream stream, kiln_digits dst, kiln_scalars scalars,
                                        kiln_radix radix) {
  if (radix.windows * radix.bits > 32 * std::min(kMostWords, kPreparedWords + dst.spill_words) ||
      (scalars.b && scalars.selection))
    return cudaErrorInvalidValue;
  // A product by R changes nothing.
  bool scaled = false;
  for (uint32_t i = 0; i < kPreparedWords; i++)
    scaled |= scalars.a_scale.words[i] != FrParams::one(i);
  // All of b must be read before the spill is written.
  if (scalars.b) {
    KILN_TRY(
        launch(stream, cover(scalars.count, kThreads), combine, as<Fr>(dst.prepared), scalars));
    scalars.a = dst.prepared, scaled = false;
  }
  return launch(stream, {uint32_t(ceil_div(scalars.count, kScalars)), kThreads}, write_digits, dst,
                scalars, radix, Bias(radix), scaled);
}
