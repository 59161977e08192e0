// Exposes the field operations, so that tests can run them on operands at their bounds.
#include "field/fp2.cuh"
#include "field/fr.cuh"
#include "field/tensor_field.cuh"
#include "field/word_field.cuh"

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

constexpr uint32_t kWideThreads = 64;

struct WideOperands {
  Fp a, b;
  Wide t;
};

struct WideResults {
  Wide product, square;
  Fp reduced;
};

template <class Field>
__global__ void probe_wide(WideResults *results, const WideOperands *operands, uint32_t count) {
  Field field(shared_address(dynamic_shared()));
  // Lanes past the end repeat the last one's work, since a warp reduces together.
  const WideOperands &own = operands[min(thread_index(), count - 1)];
  WideResults result{wide_product(own.a, own.b), wide_square(own.a), field.reduce(own.t)};
  if (thread_index() < count)
    results[thread_index()] = result;
}

template <class Field>
int launch_wide(kiln_stream stream, kiln_ptr results, kiln_ptr operands, uint32_t count) {
  Grid grid = cover(count, kWideThreads);
  grid.shared_bytes = Field::kSharedBytes;
  return launch(stream, grid, probe_wide<Field>, as<WideResults>(results),
                as<const WideOperands>(operands), count);
}

} // namespace

int EntryPoints::field_probe(kiln_stream stream, int field, kiln_ptr results, kiln_ptr pairs,
                             uint32_t count) {
  constexpr decltype(&probe<Fr>) kernels[] = {probe<Fr>, probe<Fp>, probe<Fp2>};
  return launch(stream, cover(count, 64), kernels[field], results, pairs, count);
}

int EntryPoints::wide_probe(kiln_stream stream, int tensor, kiln_ptr results, kiln_ptr operands,
                            uint32_t count) {
  auto run = tensor ? launch_wide<TensorField<kWideThreads>> : launch_wide<WordField>;
  return run(stream, results, operands, count);
}
