// Elements of Fp in shared memory. A loop over slots can share one product's code among several
// products, which a loop over registers cannot.
#pragma once

#include "field/fp.cuh"
#include "shared_memory.cuh"

namespace kiln::KILN_CURVE {

// One thread's element. Each of its pieces lies beside that piece of the next thread, in a
// block of `Threads`, so that a warp's accesses meet in no bank.
template <uint32_t Threads> struct Slot {
  static constexpr uint32_t kPieces = sizeof(Fp) / kPieceBytes, kStride = Threads * kPieceBytes;
  static constexpr uint32_t kBlockBytes = kPieces * kStride;

  SharedAddress address;

  // This thread's first slot, in an array of the block's slots.
  static __device__ __forceinline__ Slot first(SharedAddress array) {
    return {kept(array + threadIdx.x * kPieceBytes)};
  }

  // The same thread's slot that is i further on.
  __device__ __forceinline__ Slot operator[](uint32_t i) const {
    return {address + i * kBlockBytes};
  }

  __device__ __forceinline__ Fp load() const {
    Fp a;
#pragma unroll
    for (uint32_t i = 0; i < kPieces; i++)
      load_piece(a.w + 4 * i, address + i * kStride);
    return a;
  }

  __device__ __forceinline__ void store(const Fp &a) const {
#pragma unroll
    for (uint32_t i = 0; i < kPieces; i++)
      store_piece(address + i * kStride, a.w + 4 * i);
  }
};

} // namespace kiln::KILN_CURVE
