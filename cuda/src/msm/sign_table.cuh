// Where the entries of a kiln_sign_table lie.
#pragma once

#include "curve/xyzz.cuh"
#include "launch.cuh"

namespace kiln {

// Entries have places in one notional array, which begins in `points` and goes on in `extra`.
// It holds the first tuple_size entries of every tuple, and then the others. For 2^28 points
// a place is below 2^30.
struct SignTable : kiln_sign_table {
  uint32_t tuples;

  explicit SignTable(kiln_sign_table table)
      : kiln_sign_table(table), tuples(ceil_div(table.count, table.tuple_size)) {}

  static bool is_valid(kiln_sign_table table) {
    return (table.tuple_size == 3 || table.tuple_size == 4) && table.count <= 1u << 28;
  }

  __host__ __device__ uint32_t entries() const { return 1u << (tuple_size - 1); }

  __device__ __forceinline__ uint32_t place(uint32_t tuple, uint32_t entry) const {
    if (entry < tuple_size)
      return tuple * tuple_size + entry;
    return tuples * tuple_size + tuple * (entries() - tuple_size) + (entry - tuple_size);
  }

  template <class F> __device__ __forceinline__ Affine<F> *at(uint32_t place) const {
    return place < count ? as<Affine<F>>(points) + place : as<Affine<F>>(extra) + (place - count);
  }
};

} // namespace kiln
