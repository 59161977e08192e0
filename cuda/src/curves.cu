// The entry points that exist for each curve.
#include "curves.cuh"

#define KILN_FOR_CURVE(function) KILN_OF_CURVE(stream.curve, EntryPoints::function)

int kiln_field_probe(kiln_stream stream, int field, kiln_ptr results, kiln_ptr pairs,
                     uint32_t count) {
  return KILN_FOR_CURVE(field_probe)(stream, field, results, pairs, count);
}

int kiln_wide_probe(kiln_stream stream, int tensor, kiln_ptr results, kiln_ptr operands,
                    uint32_t count) {
  return KILN_FOR_CURVE(wide_probe)(stream, tensor, results, operands, count);
}

int kiln_merge_scalars(kiln_stream stream, kiln_bundles bundles, kiln_ptr scalars, kiln_ptr table,
                       uint32_t span, kiln_ptr scratch) {
  return KILN_FOR_CURVE(merge_scalars)(stream, bundles, scalars, table, span, scratch);
}

int kiln_merge_points(kiln_stream stream, int group, kiln_bundles bundles, kiln_ptr points,
                      kiln_ptr table) {
  return KILN_FOR_CURVE(merge_points)(stream, group, bundles, points, table);
}

int kiln_ntt_twiddles(kiln_stream stream, kiln_twiddles twiddles, kiln_scalar root) {
  return KILN_FOR_CURVE(ntt_twiddles)(stream, twiddles, root);
}

int kiln_bit_reverse(kiln_stream stream, kiln_ptr values, uint32_t log_size, kiln_scalar scale) {
  return KILN_FOR_CURVE(bit_reverse)(stream, values, log_size, scale);
}

int kiln_ntt(kiln_stream stream, kiln_ptr values, uint32_t log_size, uint32_t first_bit,
             int inverse, int coset, kiln_twiddles twiddles, kiln_ptr factors) {
  return KILN_FOR_CURVE(ntt)(stream, values, log_size, first_bit, inverse, coset, twiddles,
                             factors);
}

int kiln_multiply(kiln_stream stream, kiln_ptr values, kiln_ptr factors, uint32_t count) {
  return KILN_FOR_CURVE(multiply)(stream, values, factors, count);
}

int kiln_sparse_product(kiln_stream stream, kiln_ptr values, uint32_t log_size,
                        kiln_sparse_matrix matrix, kiln_ptr scalars) {
  return KILN_FOR_CURVE(sparse_product)(stream, values, log_size, matrix, scalars);
}

int kiln_msm_prepare(kiln_stream stream, kiln_ptr dst, kiln_scalars scalars, kiln_scalar bias) {
  return KILN_FOR_CURVE(msm_prepare)(stream, dst, scalars, bias);
}

int kiln_msm_prepare_eisenstein(kiln_stream stream, kiln_digits dst, kiln_scalars scalars,
                                kiln_radix radix) {
  return KILN_FOR_CURVE(msm_prepare_eisenstein)(stream, dst, scalars, radix);
}

int kiln_msm_accumulate(kiln_stream stream, int group, kiln_batch batch, kiln_accumulation work) {
  return KILN_FOR_CURVE(msm_accumulate)(stream, group, batch, work);
}

int kiln_msm_reduce(kiln_stream stream, int group, kiln_batch batch, kiln_ptr pieces,
                    kiln_ptr buckets, kiln_ptr scratch) {
  return KILN_FOR_CURVE(msm_reduce)(stream, group, batch, pieces, buckets, scratch);
}

int kiln_msm_planes(kiln_stream stream, int group, kiln_batch batch, kiln_ptr planes,
                    kiln_ptr pieces, kiln_ptr scratch) {
  return KILN_FOR_CURVE(msm_planes)(stream, group, batch, planes, pieces, scratch);
}
