// Shared memory by 32-bit address, in pieces of 16 bytes. An address takes one register where a
// pointer takes two, and the compiler keeps these accesses in the order written.
#pragma once

#include <cstring>

#include "launch.cuh"

namespace kiln {

using SharedAddress = uint32_t;

constexpr uint32_t kPieceBytes = 16;

#ifdef __CUDACC__

__device__ __forceinline__ SharedAddress shared_address(const void *pointer) {
  return __cvta_generic_to_shared(pointer);
}

template <class T> __device__ __forceinline__ T *shared_pointer(SharedAddress address) {
  return static_cast<T *>(__cvta_shared_to_generic(address));
}

__device__ __forceinline__ void load_piece(uint32_t *words, SharedAddress from) {
  asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(from)
               : "memory");
}

__device__ __forceinline__ void store_piece(SharedAddress to, const uint32_t *words) {
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(words[0]), "r"(words[1]),
               "r"(words[2]), "r"(words[3])
               : "memory");
}

// Keeps a value in its register, where the compiler would compute it again at each use.
__device__ __forceinline__ uint32_t kept(uint32_t value) {
  asm volatile("" : "+r"(value));
  return value;
}

#else

// Addresses are signed offsets from the dynamic memory, so they reach static arrays too.
inline SharedAddress shared_address(const void *pointer) {
  return address_of(pointer) - address_of(dynamic_shared());
}

template <class T> T *shared_pointer(SharedAddress address) {
  return as<T>(address_of(dynamic_shared()) + int32_t(address));
}

inline void load_piece(uint32_t *words, SharedAddress from) {
  std::memcpy(words, shared_pointer<uint4>(from), kPieceBytes);
}

inline void store_piece(SharedAddress to, const uint32_t *words) {
  std::memcpy(shared_pointer<uint4>(to), words, kPieceBytes);
}

inline uint32_t kept(uint32_t value) { return value; }

#endif

} // namespace kiln
