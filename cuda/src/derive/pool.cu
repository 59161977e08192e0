// The pool, an array of Jacobian points: conversion from and to affine, and sparse linear maps
// within it.
#include "derive/times.cuh"
#include "launch.cuh"

using namespace kiln;

namespace {

// Points that share an inversion.
constexpr uint32_t kSharing = 8;

constexpr uint32_t kSubtract = 1u << 31;

struct Product {
  uint32_t point, coefficient;
};

struct Total {
  uint32_t dst, first, end;
};

__global__ void load(Jacobian *pool, const Affine<Fp> *points, uint32_t first, uint32_t count,
                     uint32_t reversal) {
  uint32_t i = thread_index();
  if (i >= count)
    return;
  Affine<Fp> point = points[i];
  pool[reversal ? reverse_bits(first + i, reversal) : first + i] =
      point.is_identity() ? Jacobian{} : Jacobian{point.x, point.y, Fp::one()};
}

// Until a result is known, its x holds the product of the denominators before it
// (Montgomery's trick).
KILN_CURVE_KERNEL(Fp) store(Affine<Fp> *points, const Jacobian *pool, uint32_t count) {
  int first = thread_index() * kSharing, end = min(first + kSharing, count);
  if (first >= end)
    return;
  Fp denominators = Fp::one();
  for (int i = first; i < end; i++) {
    points[i].x = denominators;
    if (!pool[i].is_identity())
      denominators = called_product(denominators, pool[i].z);
  }
  Fp remaining = inverse(denominators);
  for (int i = end - 1; i >= first; i--) {
    Jacobian point = pool[i];
    if (point.is_identity()) {
      points[i] = {};
      continue;
    }
    rescale(point.x, point.y, called_product(remaining, points[i].x));
    points[i] = {point.x.reduced(), point.y.reduced()};
    remaining = called_product(remaining, point.z);
  }
}

KILN_CURVE_KERNEL(Fp)
multiply(Jacobian *pool, uint32_t dst, const Product *products, uint32_t count,
         const Fr *coefficients) {
  uint32_t i = thread_index();
  if (i < count)
    pool[dst + i] = times(pool[products[i].point], coefficients[products[i].coefficient]);
}

KILN_CURVE_KERNEL(Fp)
add(Jacobian *pool, const Total *totals, uint32_t count, const uint32_t *entries) {
  if (thread_index() >= count)
    return;
  Total total = totals[thread_index()];
  Jacobian result = {};
  for (uint32_t i = total.first; i < total.end; i++) {
    Jacobian point = pool[entries[i] & ~kSubtract];
    result = sum(result, entries[i] & kSubtract ? -point : point);
  }
  pool[total.dst] = result;
}

} // namespace

int kiln_pool_load(kiln_stream stream, kiln_ptr pool, kiln_ptr points, uint32_t first,
                   uint32_t count, uint32_t reversal) {
  return launch(stream, cover(count, kCurveThreads), load, as<Jacobian>(pool),
                as<Affine<Fp>>(points), first, count, reversal);
}

int kiln_pool_store(kiln_stream stream, kiln_ptr points, kiln_ptr pool, uint32_t count) {
  return launch(stream, cover(ceil_div(count, kSharing), kCurveThreads), store,
                as<Affine<Fp>>(points), as<Jacobian>(pool), count);
}

int kiln_pool_multiply(kiln_stream stream, kiln_ptr pool, uint32_t dst, kiln_ptr products,
                       uint32_t count, kiln_ptr coefficients) {
  return launch(stream, cover(count, kCurveThreads), multiply, as<Jacobian>(pool), dst,
                as<Product>(products), count, as<Fr>(coefficients));
}

int kiln_pool_add(kiln_stream stream, kiln_ptr pool, kiln_ptr totals, uint32_t count,
                  kiln_ptr entries) {
  return launch(stream, cover(count, kCurveThreads), add, as<Jacobian>(pool), as<Total>(totals),
                count, as<uint32_t>(entries));
}
