// Votes, shuffles and matches among the live lanes of a warp. cuda_runtime.h includes this.
#pragma once

#include <cstring>

namespace emulate {

constexpr uint32_t kWarpSize = 32;

inline uint32_t lane() { return threadIdx.x % kWarpSize; }

struct Exchange {
  uint32_t lanes;         // that took part
  const uint64_t *values; // by lane, until this lane next waits

  uint32_t lanes_with(uint64_t value) const {
    uint32_t found = 0;
    for (uint32_t i = 0; i < kWarpSize; i++)
      found |= uint32_t(values[i] == value) << i;
    return found & lanes;
  }
};

// Waits until each lane of the mask has ended, or has called this with the same mask. It aborts
// where a card would hang.
Exchange exchange(uint32_t mask, uint64_t value);

template <class T> uint64_t bits_of(T value) {
  static_assert(sizeof value <= sizeof(uint64_t));
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

// A source outside this lane's segment of `width` lanes gives its own value. One that takes no
// part gives an undefined value on a card, and a useless one here.
template <class T> T shuffle(uint32_t mask, T value, uint32_t source, uint32_t width) {
  Exchange all = exchange(mask, bits_of(value));
  if (source / width != lane() / width)
    return value;
  uint64_t bits = all.lanes >> source & 1 ? all.values[source] : 0xa5a5a5a5a5a5a5a5;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

} // namespace emulate

// The lanes that have reached the same line, once no other lane of the warp can run.
uint32_t __activemask(int line = __builtin_LINE());

inline void __syncwarp(uint32_t mask = ~0u) { emulate::exchange(mask, 0); }

inline uint32_t __ballot_sync(uint32_t mask, bool vote) {
  return emulate::exchange(mask, vote).lanes_with(true);
}

inline bool __any_sync(uint32_t mask, bool vote) { return __ballot_sync(mask, vote); }
inline bool __all_sync(uint32_t mask, bool vote) { return !__ballot_sync(mask, !vote); }

template <class T> uint32_t __match_any_sync(uint32_t mask, T value) {
  return emulate::exchange(mask, emulate::bits_of(value)).lanes_with(emulate::bits_of(value));
}

template <class T> T __shfl_sync(uint32_t mask, T value, uint32_t source, uint32_t width = 32) {
  return emulate::shuffle(mask, value, emulate::lane() / width * width + source % width, width);
}

template <class T> T __shfl_up_sync(uint32_t mask, T value, uint32_t delta, uint32_t width = 32) {
  return emulate::shuffle(mask, value, emulate::lane() - delta, width);
}

template <class T> T __shfl_down_sync(uint32_t mask, T value, uint32_t delta, uint32_t width = 32) {
  return emulate::shuffle(mask, value, emulate::lane() + delta, width);
}

template <class T> T __shfl_xor_sync(uint32_t mask, T value, uint32_t flip) {
  return emulate::shuffle(mask, value, emulate::lane() ^ flip, emulate::kWarpSize);
}
