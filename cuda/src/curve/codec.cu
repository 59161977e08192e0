// Points to and from a key file's encoding: uncompressed, big-endian, c1 before c0.
#include "curve/xyzz.cuh"
#include "launch.cuh"

using namespace kiln;

namespace {

// The infinity flag, 0x40 in the first byte, as a mask for the first word loaded.
constexpr uint32_t kInfinityFlag = 0x40;

// Reversing all the bytes of a coordinate also swaps the two parts of an Fp2.
__device__ Fp reverse_bytes(const Fp &a) {
  return Fp::from([&](int i) { return __byte_perm(a.w[Fp::N - 1 - i], 0, 0x0123); });
}
__device__ Fp2 reverse_bytes(const Fp2 &a) { return {reverse_bytes(a.c1), reverse_bytes(a.c0)}; }

__device__ uint32_t &first_word(Fp &a) { return a.w[0]; }
__device__ uint32_t &first_word(Fp2 &a) { return a.c0.w[0]; }

// A set flag bit makes the coordinate exceed p, so the range check refuses it too.
__device__ bool in_range(const Fp &a) { return a.below(Fp::modulus()); }
__device__ bool in_range(const Fp2 &a) { return in_range(a.c0) && in_range(a.c1); }

__device__ Fp to_montgomery(const Fp &a) { return a.to_montgomery().reduced(); }
__device__ Fp2 to_montgomery(const Fp2 &a) { return {to_montgomery(a.c0), to_montgomery(a.c1)}; }

__device__ Fp to_integer(const Fp &a) { return a.to_integer(); }
__device__ Fp2 to_integer(const Fp2 &a) { return {to_integer(a.c0), to_integer(a.c1)}; }

// b is 4 on G1, and 4 + 4u on G2.
__device__ bool is_b(const Fp &a) {
  Fp two = Fp::one() + Fp::one();
  return (a - two - two).is_zero();
}
__device__ bool is_b(const Fp2 &a) { return is_b(a.c0) && is_b(a.c1); }

template <class F> __device__ bool decode_point(Affine<F> encoded, Affine<F> &point) {
  F x = reverse_bytes(encoded.x), y = reverse_bytes(encoded.y);
  point = {to_montgomery(x), to_montgomery(y)};
  auto product = Xyzz<F>::product;
  return in_range(x) && in_range(y) &&
         is_b(product(point.y, point.y) - product(product(point.x, point.x), point.x));
}

template <class F> __device__ bool encodes_identity(Affine<F> encoded) {
  first_word(encoded.x) ^= kInfinityFlag;
  return encoded.x.is_blank() && encoded.y.is_blank();
}

template <class F>
KILN_CURVE_KERNEL(F)
decode(kiln_ptr encoded, uint32_t first, uint32_t count, const SelectionWord *selection,
       kiln_point_range members, kiln_point_range others, bool identities, uint32_t *first_bad) {
  uint32_t i = thread_index();
  if (i >= count)
    return;
  uint32_t number = first + i, rank = number;
  kiln_point_range range = members;
  if (selection) {
    SelectionWord word = selection[number / 32];
    rank = word.rank(number % 32);
    if (!word.has(number % 32))
      rank = number - rank, range = others;
  }
  Affine<F> point;
  if (identities && encodes_identity(as<Affine<F>>(encoded)[i]))
    point = {};
  else if (!decode_point(as<Affine<F>>(encoded)[i], point))
    atomicMin(first_bad, number);
  if (range.first <= rank && rank < range.end)
    as<Affine<F>>(range.points)[rank - range.first] = point;
}

template <class F> KILN_CURVE_KERNEL(F) encode(kiln_ptr points, uint32_t count) {
  uint32_t i = thread_index();
  if (i >= count)
    return;
  Affine<F> point = as<Affine<F>>(points)[i];
  Affine<F> encoded = {reverse_bytes(to_integer(point.x)), reverse_bytes(to_integer(point.y))};
  if (point.is_identity())
    first_word(encoded.x) = kInfinityFlag;
  as<Affine<F>>(points)[i] = encoded;
}

} // namespace

int kiln_decode_points(kiln_stream stream, int group, kiln_ptr encoded, uint32_t first,
                       uint32_t count, kiln_ptr selection, kiln_point_range members,
                       kiln_point_range others, int identities, kiln_ptr first_bad) {
  KILN_TRY(require_bls12_381(stream));
  return launch(stream, cover(count, kCurveThreads), KILN_FOR_GROUP(group, decode), encoded, first,
                count, as<SelectionWord>(selection), members, others, identities != 0,
                as<uint32_t>(first_bad));
}

int kiln_encode_points(kiln_stream stream, int group, kiln_ptr points, uint32_t count) {
  KILN_TRY(require_bls12_381(stream));
  return launch(stream, cover(count, kCurveThreads), KILN_FOR_GROUP(group, encode), points, count);
}
