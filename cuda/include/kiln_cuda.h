// The C interface of kiln's CUDA library. It serves the Go package beside it and
// changes with it; KILN_ABI_VERSION tells a stale build from a matching one.
//
// Every function returns a cudaError_t, names its device, and keeps no state. The
// caller owns all memory. A function that takes a stream only enqueues work.
// Field elements are little-endian and in Montgomery form, as in gnark-crypto. An
// affine point is (x, y), with (0, 0) for the identity.
#ifndef KILN_CUDA_H
#define KILN_CUDA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KILN_ABI_VERSION 8

typedef uint64_t kiln_ptr; // an address on the device

// The probes of field arithmetic and of double-width products, the NTT without tensor cores, and
// the MSM without affine sums serve the stream's curve. All else that computes in a field is
// BLS12-381's.
enum { KILN_BLS12_381, KILN_BN254 };

typedef struct {
  int device;
  int curve; // of one call; the same handle may serve several
  int multiprocessors;
  int tensor_field;      // whether running sums reduce on the tensor cores
  uint32_t shared_bytes; // the most that a block may have; it sets the size of tiles and slabs
  uintptr_t handle;
} kiln_stream;

typedef struct {
  uint32_t words[8];
} kiln_scalar;

enum { KILN_G1, KILN_G2 };

// Runtime.

typedef struct {
  char name[256];
  char pci_bus_id[32];
  int major, minor, multiprocessors;
  int shared_bytes; // the most that a block may have
  uint64_t total_memory;
} kiln_properties;

int kiln_abi_version(void);
const char *kiln_error_string(int error);
// Both versions are CUDA's: 1000 * major + 10 * minor.
int kiln_toolkit_version(void);
int kiln_driver_version(int *version);
int kiln_device_count(int *count);
int kiln_device_properties(int device, kiln_properties *properties);
// Creates the context, and fails if the library has no code for the card.
int kiln_device_open(int device);
int kiln_free_memory(int device, uint64_t *bytes);
int kiln_alloc(int device, uint64_t bytes, kiln_ptr *address);
int kiln_free(int device, kiln_ptr address);
// No transfer may span two of the ranges that are pinned.
int kiln_pin(int device, void *host, uint64_t bytes);
int kiln_unpin(int device, void *host);
int kiln_mapped_address(int device, void *host, kiln_ptr *address);

// Sets the handle of a stream whose other fields are filled.
int kiln_stream_create(kiln_stream *stream, int high_priority);
int kiln_stream_destroy(kiln_stream stream);
int kiln_event_create(int device, uintptr_t *event);
int kiln_event_destroy(int device, uintptr_t event);
int kiln_event_wait(int device, uintptr_t event);
int kiln_event_elapsed(int device, uintptr_t from, uintptr_t to, float *milliseconds);
int kiln_record(kiln_stream stream, uintptr_t event);
int kiln_after(kiln_stream stream, uintptr_t event);
int kiln_upload(kiln_stream stream, kiln_ptr dst, const void *src, uint64_t bytes);
int kiln_download(kiln_stream stream, void *dst, kiln_ptr src, uint64_t bytes);
int kiln_copy(kiln_stream stream, kiln_ptr dst, kiln_ptr src, uint64_t bytes);
int kiln_fill(kiln_stream stream, kiln_ptr dst, int byte, uint64_t bytes);

// A "selection" is a subset of numbered items: for every 32 items, a 32-bit mask
// and then the 32-bit count of the members before them.

// Fields.

enum { KILN_FR, KILN_FP, KILN_FP2 };

// For each (a, b) of `count` pairs, writes a+b, a-b, -a, a*b, a^2 and a*b + b*b.
int kiln_field_probe(kiln_stream stream, int field, kiln_ptr results, kiln_ptr pairs,
                     uint32_t count);

// For each of `count` triples of integers a and b, of Fp's width, and t, of twice that, writes
// a * b, a^2 and t / R modulo p. It reduces on the tensor cores or in words.
int kiln_wide_probe(kiln_stream stream, int tensor, kiln_ptr results, kiln_ptr operands,
                    uint32_t count);

// Replaces each of `count` values of KILN_FP or KILN_FP2 by its inverse, and leaves zero as it is.
int kiln_inverse_probe(kiln_stream stream, int field, kiln_ptr values, uint32_t count);

// A case is two 32-bit factors u and v, then a and b in 13 limbs of 30 bits, all signed. Replaces
// a by (u a + v b) / 2^30 modulo p, as the inverse does after every 30 division steps.
int kiln_divstep_probe(kiln_stream stream, kiln_ptr cases, uint32_t count);

enum { KILN_WARP_RESULTS = 8 };

// Gives each of `count` words, a multiple of 8, to a lane, and writes that lane's results of
// votes, a match and shuffles.
int kiln_warp_probe(kiln_stream stream, kiln_ptr results, kiln_ptr values, uint32_t count);

// Adds A * B to `product`, 32 rows of 16 words, on the tensor cores. `factors` holds A's 32 rows
// and then B's 16 columns, of 48 bytes each.
int kiln_matrix_probe(kiln_stream stream, kiln_ptr product, kiln_ptr factors);

// Points.

// The memory for the points of ranks first to end, of some numbering.
typedef struct {
  kiln_ptr points;
  uint32_t first, end;
} kiln_point_range;

// Converts the points numbered from `first` from a key file's encoding. A member of `selection`
// goes to `members` by its rank among those, and any other point to `others` likewise, if the
// range has that rank. Without a selection all are members. *first_bad is lowered to the number
// of any point that is malformed, off the curve or, unless `identities` is set, the identity.
int kiln_decode_points(kiln_stream stream, int group, kiln_ptr encoded, uint32_t first,
                       uint32_t count, kiln_ptr selection, kiln_point_range members,
                       kiln_point_range others, int identities, kiln_ptr first_bad);
// Converts points to a key file's encoding, in place.
int kiln_encode_points(kiln_stream stream, int group, kiln_ptr points, uint32_t count);
// Sets table[w << bits | d] to d * bases[w], for the ceil(255 / bits) windows w.
int kiln_fixed_base_table(kiln_stream stream, int group, kiln_ptr table, kiln_ptr bases,
                          uint32_t bits);
// Sets dst[i] to scalars[i] times the table's base. Scratch is twice the size of dst.
int kiln_fixed_base_multiply(kiln_stream stream, int group, kiln_ptr dst, kiln_ptr scalars,
                             uint32_t count, kiln_ptr table, uint32_t bits, kiln_ptr scratch);

// NTT.

enum { KILN_TWISTS_TOGETHER = 16 };

// Twiddle k is the product, over the set bits b of k, of a root of order 2^(b+2). It is stored as
// table[k mod 2^low_bits] * table[2^low_bits + (k >> low_bits)]. Four more elements follow for each
// entry of the low level. Then come 28 for each of 2^twist_bits + 1 nodes, whose number is rounded
// up to a multiple of KILN_TWISTS_TOGETHER. The tables serve both directions. src/ntt/ntt.cu
// defines nodes, and src/ntt/twiddles.cuh their twists.
typedef struct {
  kiln_ptr table;
  uint32_t low_bits, high_bits, twist_bits;
} kiln_twiddles;

// `root` has order 2^(low_bits + high_bits + 1), and is a power of the curve's usual generator of
// the nonzero scalars: 7^((r - 1) / order) on BLS12-381, and 5^((r - 1) / order) on BN254.
int kiln_ntt_twiddles(kiln_stream stream, kiln_twiddles twiddles, kiln_scalar root);

// The forward transform takes coefficients to values in bit-reversed order. The inverse one takes
// those back to 2^log_size times the coefficients; it first multiplies by `factors`, if given. With
// `coset` the points are the roots of x^n + 1, not of x^n - 1. log_size is at most low_bits +
// high_bits. Only the levels of the index bits from first_bit up are run: all with 0, and otherwise
// it is 18 or 27, and there are no factors.
int kiln_ntt(kiln_stream stream, kiln_ptr values, uint32_t log_size, uint32_t first_bit,
             int inverse, int coset, kiln_twiddles twiddles, kiln_ptr factors);
// Replaces the values of P at the roots of x^n - 1, in natural order, by those of n x P'(x). With
// log_parts, it takes only the 2^log_size values of one node at that depth, and leaves out the
// levels above it in both directions.
int kiln_differentiate(kiln_stream stream, kiln_ptr values, uint32_t log_size, uint32_t log_parts,
                       uint32_t node, kiln_twiddles twiddles);
// Multiplies each of `count` values by its factor.
int kiln_multiply(kiln_stream stream, kiln_ptr values, kiln_ptr factors, uint32_t count);

enum { KILN_STRIDED, KILN_TWISTED, KILN_ADJACENT };

// Nine levels of a transform on the tensor cores, which needs sm_90. With z(k) for the square of
// twiddle k, and for each column of each node H, row k becomes the sum over i of row i times
// z(512H + k)^i. An inverse pass is the transpose, with 1 / z. The values are indexed by
// [node][row][column], or in an adjacent pass by [column][node][row]. A twisted pass also
// multiplies column c by z(2^18 H)^c.
typedef struct {
  kiln_ptr values;
  int kind, inverse;
  uint32_t first_node, log_nodes, log_columns; // at least two columns
  // A forward adjacent pass may then multiply value i by -reversed(i), modulo their number.
  int by_exponents;
  kiln_twiddles twiddles;
  kiln_ptr scratch;
} kiln_tensor_pass;

uint64_t kiln_tensor_pass_scratch_bytes(int multiprocessors);
int kiln_ntt_tensor_pass(kiln_stream stream, kiln_tensor_pass pass);

// Permutes into bit-reversed order and multiplies by `scale`.
int kiln_bit_reverse(kiln_stream stream, kiln_ptr values, uint32_t log_size, kiln_scalar scale);

// Constraints.

// One of three matrices that are stored together. At each 64-bit start, the words have a row: its
// number of terms in each matrix, and then for each term the indexes of a coefficient and a scalar.
typedef struct {
  kiln_ptr words, starts, coefficients;
  uint32_t rows, which;
} kiln_sparse_matrix;

// Writes 2^log_size values in bit-reversed order: the rows times the scalars, and then zeros.
int kiln_sparse_product(kiln_stream stream, kiln_ptr values, uint32_t log_size,
                        kiln_sparse_matrix matrix, kiln_ptr scalars);

enum { KILN_NO_TRUTH_TABLE = 1 << 30 };

typedef struct {
  kiln_ptr row_start, terms; // one matrix of the block; without row_start, rows are zero
  kiln_ptr instances;        // four words each: first row, input, aux and wide index
  kiln_ptr imports;          // import_count words for each instance
  kiln_ptr coefficients;
  // If given, four words for each row: up to three references to bits, and a signed 4-bit value for
  // each setting of those. A row that has KILN_NO_TRUTH_TABLE there is listed in other_rows, and
  // the matrix has only those. Two matrices of one block have the same other rows.
  kiln_ptr truth_tables, other_rows;
  uint32_t rows, instance_count, import_count, other_count;
} kiln_block;

// The wide variables from `first` on are read from the window, which has a copy of `count` of them.
typedef struct {
  kiln_ptr wide, bits, window;
  uint32_t first, count;
} kiln_witness;

// Writes the value of each row of each instance at its index or, unless `reversal` is
// zero, at the reversal of that many bits of it.
int kiln_evaluate(kiln_stream stream, kiln_ptr values, uint32_t reversal, kiln_block block,
                  kiln_witness witness);
// Sets da[i] to da[i] * b_i + a_i * db[i], for the rows i of two matrices of one block.
int kiln_product_rule(kiln_stream stream, kiln_ptr da, kiln_ptr db, kiln_block a, kiln_block b,
                      kiln_witness witness);

// Some rows of the domain, laid over a shorter vector: row first + j is at place j, with a weight.
typedef struct {
  uint32_t first, count;
  kiln_scalar weight;
} kiln_fold;

// Adds each of the fold's rows, times its weight, to its place.
int kiln_fold_rows(kiln_stream stream, kiln_ptr values, kiln_fold fold, kiln_block block,
                   kiln_witness witness);
// kiln_product_rule for the fold's rows alone, with db at their places and times the weight. If b
// has no rows, every b_i is 1.
int kiln_folded_product_rule(kiln_stream stream, kiln_ptr da, kiln_ptr db, kiln_fold fold,
                             kiln_block a, kiln_block b, kiln_witness witness);

// Merging equal scalars. A "bundle" is up to KILN_LARGEST_BUNDLE indexes whose scalars are equal.
// The sum of its points takes their place in an MSM.

enum {
  KILN_LARGEST_BUNDLE = 16,
  KILN_SHORTEST_SPAN = 16,
  KILN_LONGEST_SPAN = 1 << 21,
  KILN_SPAN_SCRATCH = 12 // bytes for each scalar of a span
};

// The bundles of a range of `count` scalars, in lists that earlier ranges may have begun. Bundle b
// is the members from ends[b - 1], or 0, up to ends[b]. A member is an index within its range.
typedef struct {
  kiln_ptr members, ends;
  kiln_ptr order; // the numbers of each range's bundles, from the largest to the smallest
  // The lists' numbers of members and of bundles before the range, then those after it: four words.
  // They include what is beyond the lists' room, and is left unmerged.
  kiln_ptr tallies;
  uint32_t most_members, most_bundles, count;
} kiln_bundles;

// Copies those of `count` scalars that are in the selection, or all without one.
int kiln_gather_scalars(kiln_stream stream, kiln_ptr dst, kiln_ptr src, kiln_ptr selection,
                        uint32_t count);
// Lists the bundles within each `span` adjacent scalars, which is a power of two. Scalars within
// 2^64 of zero join none. The scalars of a bundle become zero, but for its first member's. With a
// table, that one moves to table[b].
int kiln_merge_scalars(kiln_stream stream, kiln_bundles bundles, kiln_ptr scalars, kiln_ptr table,
                       uint32_t span, kiln_ptr scratch);
// Writes each bundle's affine sum over its first member's point or, with a table, to table[b].
int kiln_merge_points(kiln_stream stream, int group, kiln_bundles bundles, kiln_ptr points,
                      kiln_ptr table);

// Deriving keys. A "pool" is an array of G1 points (X, Y, Z), each (X/Z^2, Y/Z^3), with
// Z = 0 for the identity. They must be in the subgroup of order r.

// Puts affine points at the indexes from `first` on, reversed as by kiln_evaluate.
int kiln_pool_load(kiln_stream stream, kiln_ptr pool, kiln_ptr points, uint32_t first,
                   uint32_t count, uint32_t reversal);
// Writes the pool's first points as affine ones.
int kiln_pool_store(kiln_stream stream, kiln_ptr points, kiln_ptr pool, uint32_t count);
// A product is two words, the indexes of a point and a coefficient. Product i goes to
// pool[dst + i].
int kiln_pool_multiply(kiln_stream stream, kiln_ptr pool, uint32_t dst, kiln_ptr products,
                       uint32_t count, kiln_ptr coefficients);
// A total is three words: pool[dst] becomes the sum of entries[first] up to entries[end].
// An entry is a point's index, with the top bit set to subtract it. No total may read
// another's dst.
int kiln_pool_add(kiln_stream stream, kiln_ptr pool, kiln_ptr totals, uint32_t count,
                  kiln_ptr entries);

// The passes of a pool's DFT by the domain's inverse root, from bit-reversed order. For each
// block size m from 2 up, it takes the last three in turn. Of b blocks, (b + 1) / 3 are odd.
enum {
  KILN_MIRROR,    // an item for each of the n points; points i and n - i change places
  KILN_REVERSE,   // an item for each point; from natural to bit-reversed order, or back
  KILN_WEIGH,     // an item for each point; input j is multiplied by j * scalar
  KILN_TWIDDLE,   // m - 2 items for each odd block; scalar is the inverse root of order 2m
  KILN_BUTTERFLY, // m / 2 items for each block
  KILN_ROTATE     // m / 2 items for each odd block
};

typedef struct {
  kiln_ptr points;
  uint32_t kind, log_size, log_block;
  uint32_t first, count; // the items to do
  kiln_scalar scalar;
} kiln_dft_pass;

int kiln_point_dft_pass(kiln_stream stream, kiln_dft_pass pass);

// MSM. Sums are XYZZ points: (X, Y, ZZ, ZZZ) is (X/ZZ, Y/ZZZ), and ZZ = 0 the identity. In src/msm,
// batch.cuh defines the kite and its cells, lines.cuh lines and pieces, and reduce.cu planes.

typedef struct {
  kiln_ptr a, b;      // scalar i is a[i] * a_scale + b[i] * b_scale; b is optional
  kiln_ptr selection; // if given, only its members are kept
  uint32_t count;
  kiln_scalar a_scale, b_scale; // not in Montgomery form
} kiln_scalars;

// Writes scalars in the form that kiln_msm_sort reads, 32 to a KiB. `bias` has the top
// bit of each window set; windows cover the bits of r and are 4 to 24 bits wide. dst may be
// scalars.a if there is no selection.
int kiln_msm_prepare(kiln_stream stream, kiln_ptr dst, kiln_scalars scalars, kiln_scalar bias);

// A base in which scalars have Eisenstein digits: a + bw, where w is a scalar of order three.
typedef struct {
  uint32_t base, windows; // base^windows is at least LatticeParams::c1, and below 2^150
  uint32_t side;          // of the digits' hexagon: a multiple of 6 above the base
  uint32_t bits;          // of a prepared digit; all of them have at most 320
  uint32_t reciprocal[5]; // 2^286 / base^windows, rounded down
} kiln_radix;

// Prepared scalars. Eisenstein digits may take more than eight words. The others spill into a
// second array, which has spill_words for each scalar of whole runs of 32.
typedef struct {
  kiln_ptr prepared, spill;
  uint32_t spill_words;
} kiln_digits;

// kiln_msm_prepare for Eisenstein digits. The spill may overlap scalars.b, which excludes a
// selection.
int kiln_msm_prepare_eisenstein(kiln_stream stream, kiln_digits dst, kiln_scalars scalars,
                                kiln_radix radix);

enum { KILN_MOST_COPIES = 5 };

// Adjacent windows of one width, over a range of scalars. A window of binary digits has
// 2^(bits - 1) buckets, and one of Eisenstein digits three for each cell of its kite.
typedef struct {
  uint32_t first, count;
  uint32_t first_bit, bits, windows;
  uint32_t side; // of the radix, or zero for binary digits
  // Whether sums are made in affine coordinates, which takes compute capability 9 or 10.
  uint32_t affine;
  // Whether the windows of an affine batch share one set of buckets. Each after the first then has
  // its own copy of the points: those of the window before, times the base.
  uint32_t joined;
  // Whether an affine batch of Eisenstein digits leaves its lines to kiln_msm_planes, which then
  // has enough of them for affine sums. Its pieces are then its cells, as affine points.
  uint32_t affine_lines;
} kiln_batch;

// Where kiln_msm_sort left a batch; cuda/src/msm/tasks.cuh describes the arrays.
typedef struct {
  kiln_ptr entries, begins, order, places, diagonals;
} kiln_sorted;

// The scratch that the sort, accumulation and reduction of a batch share. For a batch of no
// scalars, that of kiln_msm_planes.
int kiln_msm_scratch_bytes(int curve, int group, kiln_batch batch, uint64_t *bytes);
int kiln_msm_sort(kiln_stream stream, int group, kiln_batch batch, kiln_digits digits,
                  kiln_ptr scratch, kiln_sorted *sorted);

typedef struct {
  kiln_ptr points;  // the first belongs to scalar batch.first
  kiln_ptr copies;  // of a joined batch, one after another
  kiln_ptr buckets; // an affine batch has none, and leaves its sums in the scratch
  kiln_ptr scratch;
  uint32_t resume; // whether the buckets are added to
  // A joined batch takes as many calls as it has windows, so that other work can come between them.
  // Each call is called a share, and this is its number, from 0.
  uint32_t share;
  // So many of a joined batch's last points are not in `points`, but ahead of the copies.
  uint32_t appended;
} kiln_accumulation;

int kiln_msm_accumulate(kiln_stream stream, int group, kiln_batch batch, kiln_accumulation work);
// Sums the buckets along lines, into the pieces of each set of buckets in turn. It overwrites the
// buckets.
int kiln_msm_reduce(kiln_stream stream, int group, kiln_batch batch, kiln_ptr pieces,
                    kiln_ptr buckets, kiln_ptr scratch);
// Writes the planes of each set of buckets, and overwrites its pieces. A set's sum is the total of
// planes[i] * 2^i. It has batch.bits planes, or with Eisenstein digits the bits of side / 2.
int kiln_msm_planes(kiln_stream stream, int group, kiln_batch batch, kiln_ptr planes,
                    kiln_ptr pieces, kiln_ptr scratch);
// Sets dst[i] to factor * points[i]. Scratch is twice their size.
int kiln_msm_copy_points(kiln_stream stream, int group, kiln_ptr dst, kiln_ptr points,
                         uint32_t count, uint32_t factor, kiln_ptr scratch);

// Up to 20 subsets of the members of a selection, as bitmaps over its items.
typedef struct {
  kiln_ptr selection;
  kiln_ptr bitmaps; // from first_word on, `stride` words apart
  uint32_t subsets, stride;
  uint32_t first, count;      // a range of the members
  uint32_t first_word, words; // the 32-item words that hold them
} kiln_subsets;

// Writes what kiln_msm_sort reads for one window of `bits` bits, from bit 0, with scalar 0 for
// member `first`. Bit s of a member's digit says whether it is in subset s, so plane s of the
// reduction is that subset's sum. The higher planes mean nothing. bits must exceed `subsets`.
int kiln_msm_subset_digits(kiln_stream stream, kiln_ptr dst, kiln_subsets subsets, uint32_t bits);

#ifdef __cplusplus
}
#endif

#endif
