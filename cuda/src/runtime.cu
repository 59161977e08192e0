// Devices, memory, streams and events.
#include <cstring>

#include "launch.cuh"

using namespace kiln;

namespace {

__global__ void nothing() {}

cudaEvent_t event_of(uintptr_t event) { return reinterpret_cast<cudaEvent_t>(event); }

int transfer(kiln_stream stream, void *dst, const void *src, uint64_t bytes, cudaMemcpyKind kind) {
  KILN_TRY(use_device(stream.device));
  return cudaMemcpyAsync(dst, src, bytes, kind, handle_of(stream));
}

} // namespace

int kiln_abi_version(void) { return KILN_ABI_VERSION; }

const char *kiln_error_string(int error) { return cudaGetErrorString(cudaError_t(error)); }

int kiln_toolkit_version(void) { return CUDART_VERSION; }

int kiln_driver_version(int *version) { return cudaDriverGetVersion(version); }

int kiln_device_count(int *count) { return cudaGetDeviceCount(count); }

int kiln_device_properties(int device, kiln_properties *properties) {
  cudaDeviceProp found;
  KILN_TRY(cudaGetDeviceProperties(&found, device));
  std::memcpy(properties->name, found.name, sizeof properties->name);
  properties->major = found.major;
  properties->minor = found.minor;
  properties->multiprocessors = found.multiProcessorCount;
  properties->total_memory = found.totalGlobalMem;
  KILN_TRY(cudaDeviceGetAttribute(&properties->shared_bytes,
                                  cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
#ifdef KILN_MIMIC // A consumer card of that architecture; see CMakeLists.txt.
  properties->major = KILN_MIMIC / 10;
  properties->minor = KILN_MIMIC % 10;
  properties->shared_bytes = (KILN_MIMIC == 75 ? 64 : 99) << 10;
#endif
  return cudaDeviceGetPCIBusId(properties->pci_bus_id, sizeof properties->pci_bus_id, device);
}

int kiln_device_open(int device) { return launch({device}, {1, 1}, nothing); }

int kiln_free_memory(int device, uint64_t *bytes) {
  KILN_TRY(use_device(device));
  size_t total;
  return cudaMemGetInfo(bytes, &total);
}

int kiln_alloc(int device, uint64_t bytes, kiln_ptr *address) {
  KILN_TRY(use_device(device));
  void *memory = nullptr;
  KILN_TRY(cudaMalloc(&memory, bytes));
  *address = address_of(memory);
  return cudaSuccess;
}

int kiln_free(int device, kiln_ptr address) {
  KILN_TRY(use_device(device));
  return cudaFree(as<void>(address));
}

int kiln_pin(int device, void *host, uint64_t bytes) {
  KILN_TRY(use_device(device));
  return cudaHostRegister(host, bytes, cudaHostRegisterPortable | cudaHostRegisterMapped);
}

int kiln_unpin(int device, void *host) {
  KILN_TRY(use_device(device));
  return cudaHostUnregister(host);
}

int kiln_mapped_address(int device, void *host, kiln_ptr *address) {
  KILN_TRY(use_device(device));
  void *mapped = nullptr;
  KILN_TRY(cudaHostGetDevicePointer(&mapped, host, 0));
  *address = address_of(mapped);
  return cudaSuccess;
}

int kiln_stream_create(kiln_stream *stream, int high_priority) {
  KILN_TRY(use_device(stream->device));
  cudaStream_t handle;
  KILN_TRY(cudaStreamCreateWithPriority(&handle, cudaStreamNonBlocking, high_priority ? -1 : 0));
  stream->handle = address_of(handle);
  return cudaSuccess;
}

int kiln_stream_destroy(kiln_stream stream) {
  KILN_TRY(use_device(stream.device));
  return cudaStreamDestroy(handle_of(stream));
}

int kiln_event_create(int device, uintptr_t *event) {
  KILN_TRY(use_device(device));
  cudaEvent_t handle;
  // A waiting thread sleeps, and leaves its core to synthesis.
  KILN_TRY(cudaEventCreateWithFlags(&handle, cudaEventBlockingSync));
  *event = address_of(handle);
  return cudaSuccess;
}

int kiln_event_destroy(int device, uintptr_t event) {
  KILN_TRY(use_device(device));
  return cudaEventDestroy(event_of(event));
}

int kiln_event_wait(int device, uintptr_t event) {
  KILN_TRY(use_device(device));
  return cudaEventSynchronize(event_of(event));
}

int kiln_event_elapsed(int device, uintptr_t from, uintptr_t to, float *milliseconds) {
  KILN_TRY(use_device(device));
  return cudaEventElapsedTime(milliseconds, event_of(from), event_of(to));
}

int kiln_record(kiln_stream stream, uintptr_t event) {
  KILN_TRY(use_device(stream.device));
  return cudaEventRecord(event_of(event), handle_of(stream));
}

int kiln_after(kiln_stream stream, uintptr_t event) {
  KILN_TRY(use_device(stream.device));
  return cudaStreamWaitEvent(handle_of(stream), event_of(event), 0);
}

int kiln_upload(kiln_stream stream, kiln_ptr dst, const void *src, uint64_t bytes) {
  return transfer(stream, as<void>(dst), src, bytes, cudaMemcpyHostToDevice);
}

int kiln_download(kiln_stream stream, void *dst, kiln_ptr src, uint64_t bytes) {
  return transfer(stream, dst, as<void>(src), bytes, cudaMemcpyDeviceToHost);
}

int kiln_copy(kiln_stream stream, kiln_ptr dst, kiln_ptr src, uint64_t bytes) {
  return transfer(stream, as<void>(dst), as<void>(src), bytes, cudaMemcpyDeviceToDevice);
}

int kiln_fill(kiln_stream stream, kiln_ptr dst, int byte, uint64_t bytes) {
  KILN_TRY(use_device(stream.device));
  return cudaMemsetAsync(as<void>(dst), byte, bytes, handle_of(stream));
}
