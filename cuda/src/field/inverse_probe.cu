// Exposes inversion and its steps, so that tests can run them on operands at their bounds.
#include "field/fp2.cuh"
#include "launch.cuh"

using namespace kiln;

namespace {

template <class F> __global__ void probe_inverse(kiln_ptr values, uint32_t count) {
  uint32_t i = thread_index();
  if (i < count)
    as<F>(values)[i] = inverse(as<F>(values)[i]);
}

using Steps = Divsteps<FpParams>;

struct Combination {
  Steps::Row row;
  Steps::Integer a, b;
};

__global__ void combine_each(Combination *cases, uint32_t count) {
  if (Combination *c = cases + thread_index(); thread_index() < count)
    c->a = Steps::combine_modulo(c->row, c->a, c->b);
}

} // namespace

int kiln_inverse_probe(kiln_stream stream, int field, kiln_ptr values, uint32_t count) {
  if (field != KILN_FP && field != KILN_FP2)
    return cudaErrorInvalidValue;
  return launch(stream, cover(count, 64), field == KILN_FP ? probe_inverse<Fp> : probe_inverse<Fp2>,
                values, count);
}

int kiln_divstep_probe(kiln_stream stream, kiln_ptr cases, uint32_t count) {
  return launch(stream, cover(count, 128), combine_each, as<Combination>(cases), count);
}
