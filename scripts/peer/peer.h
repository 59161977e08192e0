// The peer behind a C interface. Field elements are in Montgomery form, and points
// are laid out as in gnark-crypto. Every function uses the first visible card, and
// returns NULL or a message for the caller to free.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// Sums 2^log_size G1 points times scalars, both on the card, into a Jacobian point.
// The time runs from the first kernel to the sum on the host.
char *peer_msm(void *sum, double *seconds, uint64_t points, uint64_t scalars, int log_size);

// Transforms 2^log_size values on the card, from natural to bit-reversed order.
char *peer_ntt(double *seconds, uint64_t values, int log_size);

// Returns the peer's idle device memory to the driver.
char *peer_trim(void);

// Reads a .params file into pinned host memory. It runs no kernels.
char *peer_load_key(void **key, const char *path);
void peer_free_key(void *key);

// One partition as bellperson's synthesis leaves it. The densities are bitmaps.
typedef struct {
  const void *a, *b, *c, *inputs, *aux;
  size_t rows, input_count, aux_count;
  const uint64_t *aux_in_a, *aux_in_b, *inputs_in_b;
  size_t aux_in_a_count, aux_in_b_count, inputs_in_b_count;
} peer_partition;

// Proves a partition count times in one call, with the blinding r[i] and s[i]. A
// proof is the affine points A, B and C.
char *peer_prove(void *proofs, void *key, peer_partition partition, const void *r, const void *s,
                 size_t count);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
