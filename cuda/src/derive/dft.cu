// The DFT of points of G1, by split radix from bit-reversed to natural order. It has a
// third fewer twiddles than radix 2, and in their place multiplications by the root of
// order 4, which are cheap on this curve.
//
// A block of 2m points becomes the transform of its inputs. Its first half holds the even
// inputs, and is such a block itself. Its second half is an "odd" block of m points, whose
// own halves hold the inputs that are 1 and 3 modulo 4. So a block is odd if its number
// ends in an odd count of ones.
#include "derive/times.cuh"
#include "launch.cuh"

using namespace kiln;

namespace {

// The first point of the odd block of the given rank. They are ranked by their count of
// trailing ones.
__device__ Jacobian *odd_block(const kiln_dft_pass &pass, uint32_t rank) {
  uint32_t blocks = 1u << (pass.log_size - pass.log_block), ones = 1;
  for (uint32_t alike; rank >= (alike = max(blocks >> (ones + 1), 1u)); ones += 2)
    rank -= alike;
  uint32_t number = rank << (ones + 1) | ((1u << ones) - 1);
  return as<Jacobian>(pass.points) + (number << pass.log_block);
}

__device__ Fr power(Fr base, uint32_t exponent) {
  Fr result = Fr::one();
#pragma unroll 1
  for (; exponent; exponent >>= 1, base = base.squared())
    if (exponent & 1)
      result = result * base;
  return result;
}

// Both kinds of pass that take arbitrary scalars, so that their code is compiled once.
KILN_CURVE_KERNEL(Fp) multiply(kiln_dft_pass pass) {
  if (thread_index() >= pass.count)
    return;
  uint32_t item = pass.first + thread_index();
  Jacobian *point;
  Fr scalar = to_fr(pass.scalar);
  if (pass.kind == KILN_WEIGH) {
    point = as<Jacobian>(pass.points) + item;
    scalar = scalar.times(reverse_bits(item, pass.log_size));
  } else {
    // The first point of each half has the twiddle one, and is left out.
    uint32_t half = 1u << (pass.log_block - 1);
    uint32_t run = item / (half - 1), n = item % (half - 1) + 1;
    point = odd_block(pass, run / 2) + run % 2 * half + n;
    scalar = power(scalar, run % 2 ? 3 * n : n);
  }
  *point = times(*point, scalar);
}

KILN_CURVE_KERNEL(Fp) butterfly(kiln_dft_pass pass) {
  if (thread_index() >= pass.count)
    return;
  uint32_t item = pass.first + thread_index(), half = 1u << (pass.log_block - 1);
  Jacobian *low = as<Jacobian>(pass.points) + 2 * item - item % half, *high = low + half;
  Jacobian total = sum(*low, *high);
  *high = sum(*low, -*high);
  *low = total;
}

KILN_CURVE_KERNEL(Fp) rotate(kiln_dft_pass pass) {
  if (thread_index() >= pass.count)
    return;
  uint32_t item = pass.first + thread_index(), half = 1u << (pass.log_block - 1);
  Jacobian *point = odd_block(pass, item / half) + half + item % half;
  *point = times_quarter_root(*point);
}

// Both permutations are their own inverses. The lower item of a pair moves both points.
__global__ void exchange(kiln_dft_pass pass) {
  if (thread_index() >= pass.count)
    return;
  uint32_t item = pass.first + thread_index(), size = 1u << pass.log_size;
  uint32_t other =
      pass.kind == KILN_MIRROR ? (size - item) & (size - 1) : reverse_bits(item, pass.log_size);
  if (item < other) {
    Jacobian *points = as<Jacobian>(pass.points), point = points[item];
    points[item] = points[other];
    points[other] = point;
  }
}

} // namespace

int kiln_point_dft_pass(kiln_stream stream, kiln_dft_pass pass) {
  bool permutes = pass.kind == KILN_MIRROR || pass.kind == KILN_REVERSE;
  auto kernel = permutes                      ? exchange
                : pass.kind == KILN_BUTTERFLY ? butterfly
                : pass.kind == KILN_ROTATE    ? rotate
                                              : multiply;
  return launch(stream, cover(pass.count, kCurveThreads), kernel, pass);
}
