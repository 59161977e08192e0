// Copies of boxes between global and shared memory by Hopper's tensor memory accelerator (TMA).
// They bypass the load/store pipe, which plain loads stall when shared memory leaves no L1 cache.
#pragma once

#include <cstring>

#include "launch.cuh"

#ifdef __CUDACC__
#include <cuda.h>
#endif

namespace kiln {

// An array of 8-byte words in four dimensions, and the box of it that one copy moves. In shared
// memory the box is dense and swizzled. Its rows, box[0], must have 64 or 128 bytes.
struct BoxShape {
  kiln_ptr base;
  uint64_t sizes[4], strides[3]; // the strides of dimensions 1 to 3, in bytes
  uint32_t box[4];
};

struct BoxOrigin {
  uint32_t at[4];
};

// Where the byte at `offset` of a box lies in shared memory.
__host__ __device__ constexpr uint32_t swizzled(uint32_t offset, uint32_t row_bytes) {
  return offset ^ (offset >> 3 & (row_bytes - 16));
}

// A BoxShape as the copy engine reads it. It is too large for a parameter, so it stays in global
// memory, and goes there in halves.
struct alignas(64) BoxMap {
  struct Half {
    uint64_t words[8];
  } halves[2];
};

static __global__ void store_box_map(BoxMap *map, BoxMap::Half low, BoxMap::Half high) {
  *map = {{low, high}};
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.tensormap::generic.release.gpu;" ::: "memory");
#endif
}

inline int write_box_map(kiln_stream stream, BoxMap *on_card, const BoxShape &shape) {
  BoxMap map{};
#ifdef __CUDACC__
  KILN_TRY(use_device(stream.device));
  void *encode = nullptr;
  KILN_TRY(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000,
                                            cudaEnableDefault, nullptr));
  if (!encode)
    return cudaErrorNotSupported;
  const uint32_t every_word[] = {1, 1, 1, 1};
  CUtensorMap encoded;
  if (reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(encode)(
          &encoded, CU_TENSOR_MAP_DATA_TYPE_UINT64, 4, as<void>(shape.base), shape.sizes,
          shape.strides, shape.box, every_word, CU_TENSOR_MAP_INTERLEAVE_NONE,
          shape.box[0] == 8 ? CU_TENSOR_MAP_SWIZZLE_64B : CU_TENSOR_MAP_SWIZZLE_128B,
          CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE))
    return cudaErrorInvalidValue;
  std::memcpy(&map, &encoded, sizeof map);
#else
  std::memcpy(&map, &shape, sizeof shape);
#endif
  return launch(stream, {1, 1}, store_box_map, on_card, map.halves[0], map.halves[1]);
}

// A warp's buffer for one box of Bytes, which loads and stores use in turn. All 32 lanes make
// each call together, and what they read or wrote there before it is ordered before its copy.
template <uint32_t Bytes> struct BoxBuffer {
  char *bytes;       // in shared memory, aligned to 1 KiB
  uint64_t *barrier; // in shared memory
  uint32_t phase = 0;

#ifdef __CUDACC__
  // Comes before the first copy, with the maps that an earlier kernel wrote.
  __device__ __forceinline__ void open(const BoxMap *maps, uint32_t count) {
    if (elected())
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;"
                   "fence.proxy.async.shared::cta;" ::"r"(address(barrier))
                   : "memory");
    for (uint32_t i = 0; i < count; i++)
      asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(maps + i)
                   : "memory");
  }

  // It first waits until the last store has read the buffer.
  __device__ __forceinline__ void start_load(const BoxMap *map, BoxOrigin origin) {
    __syncwarp();
    if (elected())
      asm volatile("cp.async.bulk.wait_group.read 0;"
                   "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%2], %7;"
                   "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
                   "[%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(address(bytes)),
                   "l"(map), "r"(address(barrier)), "r"(origin.at[0]), "r"(origin.at[1]),
                   "r"(origin.at[2]), "r"(origin.at[3]), "n"(Bytes)
                   : "memory");
  }

  __device__ __forceinline__ void await_load() {
    asm volatile("{ .reg .pred done; again:"
                 "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
                 "@!done bra again; }" ::"r"(address(barrier)),
                 "r"(phase)
                 : "memory");
    phase ^= 1;
  }

  __device__ __forceinline__ void start_store(const BoxMap *map, BoxOrigin origin) {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncwarp();
    if (elected())
      asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group "
                   "[%1, {%2, %3, %4, %5}], [%0];"
                   "cp.async.bulk.commit_group;" ::"r"(address(bytes)),
                   "l"(map), "r"(origin.at[0]), "r"(origin.at[1]), "r"(origin.at[2]),
                   "r"(origin.at[3])
                   : "memory");
  }

  __device__ __forceinline__ void await_stores() {
    asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
  }

private:
  static __device__ __forceinline__ uint32_t address(const void *shared) {
    return __cvta_generic_to_shared(shared);
  }

  // True in one lane, the same at each call.
  static __device__ __forceinline__ bool elected() {
    uint32_t chosen;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
                 : "=r"(chosen));
    return chosen;
  }
#else
  // A load fills the buffer with junk, and arrives only when it is awaited.
  const BoxMap *awaited_map = nullptr;
  BoxOrigin awaited_origin = {};

  void open(const BoxMap *, uint32_t) {}
  void await_stores() {}

  void start_load(const BoxMap *map, BoxOrigin origin) {
    __syncwarp();
    if (emulate::lane() == 0)
      std::memset(bytes, 0xa5, Bytes);
    awaited_map = map, awaited_origin = origin;
  }

  void await_load() {
    if (!awaited_map)
      emulate::fail("a warp waits for a box that it has not asked for");
    copy(awaited_map, awaited_origin, false);
    awaited_map = nullptr;
  }

  void start_store(const BoxMap *map, BoxOrigin origin) { copy(map, origin, true); }

private:
  void copy(const BoxMap *map, BoxOrigin origin, bool store) {
    const BoxShape &shape = *reinterpret_cast<const BoxShape *>(map);
    if (8 * shape.box[0] * shape.box[1] * shape.box[2] * shape.box[3] != Bytes)
      emulate::fail("a box is not of its buffer's size");
    __syncwarp();
    for (uint32_t word = emulate::lane(); word < Bytes / 8; word += emulate::kWarpSize) {
      char *global = as<char>(shape.base), *shared = bytes + swizzled(8 * word, 8 * shape.box[0]);
      for (uint32_t d = 0, rest = word; d < 4; rest /= shape.box[d++]) {
        uint64_t coordinate = origin.at[d] + rest % shape.box[d];
        if (coordinate >= shape.sizes[d])
          emulate::fail("a box is outside its array");
        global += coordinate * (d ? shape.strides[d - 1] : 8);
      }
      std::memcpy(store ? global : shared, store ? shared : global, 8);
    }
    __syncwarp();
  }
#endif
};

} // namespace kiln
