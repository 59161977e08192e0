// Exposes the field operations, so that tests can run them on operands at their bounds.
#include "field/fr.cuh"
#include "field/limb_element.cuh"
#include "launch.cuh"

using namespace kiln;

namespace {

// Fr has no shared reduction, so its other multiplier takes that place.
__device__ Fr dot(const Fr &a, const Fr &b, const Fr &c, const Fr &d) {
  return FrFactor::of(b) * a + c * d;
}

template <class F> __global__ void probe(kiln_ptr results, kiln_ptr pairs, uint32_t count) {
  uint32_t i = thread_index();
  if (i >= count)
    return;
  F a = as<F>(pairs)[2 * i], b = as<F>(pairs)[2 * i + 1];
  F *result = as<F>(results) + 6 * i;
  result[0] = a + b;
  result[1] = a - b;
  result[2] = -a;
  result[3] = a * b;
  result[4] = a.squared();
  result[5] = dot(a, b, b, b);
}

// The same in limbs. A product's factors are shifted by 6 bits in all, for the larger R.
template <class F> __global__ void probe_limbs(kiln_ptr results, kiln_ptr pairs, uint32_t count) {
  using L = LimbElement<F>;
  uint32_t i = thread_index();
  if (i >= count)
    return;
  F first = as<F>(pairs)[2 * i], second = as<F>(pairs)[2 * i + 1];
  L a = L::template from<0>(first), b = L::template from<0>(second);
  L shifted_a = L::template from<6>(first), shifted_b = L::template from<6>(second);
  L zero = L::real(limbs::Number::zero()), negated_b = zero - b;
  L result[] = {difference(a, b, b, -2),
                a - b,
                zero - a,
                shifted_a,
                square(L::template from<3>(first)),
                shifted_b};
  multiply(result[3], b, zero);
  multiply(negated_b, shifted_a, zero);
  multiply(result[5], b, negated_b);
#pragma unroll 1
  for (int k = 0; k < 6; k++) {
    multiply(result[k], L::real(limbs::Number::one()), zero);
    as<F>(results)[6 * i + k] = result[k].words();
  }
}

template <class F> __global__ void probe_inverse(kiln_ptr values, uint32_t count) {
  uint32_t i = thread_index();
  if (i < count)
    as<F>(values)[i] = inverse(as<F>(values)[i]);
}

} // namespace

int kiln_field_probe(kiln_stream stream, int field, kiln_ptr results, kiln_ptr pairs,
                     uint32_t count) {
  constexpr decltype(&probe<Fr>) kernels[] = {probe<Fr>, probe<Fp>, probe<Fp2>, probe_limbs<Fp>,
                                              probe_limbs<Fp2>};
  return launch(stream, cover(count, 64), kernels[field], results, pairs, count);
}

int kiln_inverse_probe(kiln_stream stream, int field, kiln_ptr values, uint32_t count) {
  if (field != KILN_FP && field != KILN_FP2)
    return cudaErrorInvalidValue;
  return launch(stream, cover(count, 64), field == KILN_FP ? probe_inverse<Fp> : probe_inverse<Fp2>,
                values, count);
}
