// Exposes the field operations, so that tests can aim them at their bounds.
#include "field/fp2.cuh"
#include "field/fr.cuh"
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

} // namespace

int kiln_field_probe(kiln_stream stream, int field, kiln_ptr results, kiln_ptr pairs,
                     uint32_t count) {
  auto kernel = field == KILN_FR ? probe<Fr> : field == KILN_FP ? probe<Fp> : probe<Fp2>;
  return launch(stream, cover(count, 64), kernel, results, pairs, count);
}
