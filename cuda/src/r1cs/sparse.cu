// The product of a plain sparse matrix and a witness, for front ends that bring their own matrices.
// A thread takes a row. The few rows that sum a whole table are left to its block.
#include "field/fr.cuh"
#include "launch.cuh"

using namespace kiln;

namespace {

constexpr uint32_t kThreads = 512, kLongRow = 512;

struct Row {
  const uint32_t *terms;
  uint32_t count;
};

__device__ Row row_at(const kiln_sparse_matrix &matrix, uint32_t index) {
  if (index >= matrix.rows)
    return {};
  const uint32_t *counts =
      as<const uint32_t>(matrix.words) + as<const uint64_t>(matrix.starts)[index];
  const uint32_t *terms = counts + 3;
  for (uint32_t before = 0; before < matrix.which; before++)
    terms += 2 * uint64_t(counts[before]);
  return {terms, counts[matrix.which]};
}

// Sums the terms first, first + stride, and so on.
__device__ Fr sum_terms(Row row, uint32_t first, uint32_t stride, const Fr *coefficients,
                        const Fr *scalars) {
  Fr sum = Fr::zero();
  for (uint64_t i = first; i < row.count; i += stride) {
    Fr coefficient = coefficients[row.terms[2 * i]], value = scalars[row.terms[2 * i + 1]];
    uint32_t difference = 0;
#pragma unroll
    for (int word = 0; word < 8; word++)
      difference |= coefficient.w[word] ^ FrParams::one(word);
    sum = sum + (difference ? coefficient * value : value);
  }
  return sum;
}

__global__ void __launch_bounds__(kThreads)
    multiply_rows(Fr *values, uint32_t log_size, kiln_sparse_matrix matrix, const Fr *scalars) {
  __shared__ Fr sums[kThreads];
  __shared__ uint32_t long_rows[kThreads], long_row_count;
  const Fr *coefficients = as<const Fr>(matrix.coefficients);
  uint32_t index = thread_index(), thread = threadIdx.x;
  if (thread == 0)
    long_row_count = 0;
  __syncthreads();

  Row row = row_at(matrix, index);
  if (row.count >= kLongRow)
    long_rows[atomicAdd(&long_row_count, 1u)] = index;
  else if (index >> log_size == 0)
    values[reverse_bits(index, log_size)] = sum_terms(row, 0, 1, coefficients, scalars);
  __syncthreads();

  for (uint32_t i = 0; i < long_row_count; i++) {
    sums[thread] = sum_terms(row_at(matrix, long_rows[i]), thread, kThreads, coefficients, scalars);
    for (uint32_t half = kThreads / 2; half > 0; half /= 2) {
      __syncthreads();
      if (thread < half)
        sums[thread] = sums[thread] + sums[thread + half];
    }
    __syncthreads();
    if (thread == 0)
      values[reverse_bits(long_rows[i], log_size)] = sums[0];
  }
}

} // namespace

int EntryPoints::sparse_product(kiln_stream stream, kiln_ptr values, uint32_t log_size,
                                kiln_sparse_matrix matrix, kiln_ptr scalars) {
  if (matrix.which > 2 || log_size > 31 || matrix.rows > 1u << log_size)
    return cudaErrorInvalidValue;
  return launch(stream, cover(1u << log_size, kThreads), multiply_rows, as<Fr>(values), log_size,
                matrix, as<const Fr>(scalars));
}
