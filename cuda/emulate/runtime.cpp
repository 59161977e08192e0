// The emulated devices: their memory, lazy streams and events.
#include <chrono>
#include <cstdio>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>

#include "cuda_runtime.h"

using Clock = std::chrono::steady_clock;

namespace {

struct Queue {
  std::deque<std::function<void()>> pending;

  void run_next() {
    auto work = std::move(pending.front());
    pending.pop_front();
    work();
  }

  void drain() {
    while (!pending.empty())
      run_next();
  }
};

// One recording of an event.
struct Mark {
  std::shared_ptr<Queue> queue;
  bool reached = false;
  Clock::time_point time;

  void reach() {
    while (!reached)
      queue->run_next();
  }
};

constexpr int kDevices = 2, kMultiprocessors = 2;
constexpr size_t kMemory = size_t(8) << 30;
// Early Linux 6.11 refuses to pin more in one call.
constexpr size_t kMostPinned = size_t(2) << 30;

using Lock = std::lock_guard<std::mutex>;
std::mutex mutex;
std::map<const char *, size_t> pinned;

bool is_pinned(const void *host, size_t bytes) {
  auto begin = static_cast<const char *>(host);
  auto after = pinned.upper_bound(begin);
  return after != pinned.begin() && (--after, begin + bytes <= after->first + after->second);
}

// Whether a range begins in a registration and ends outside it, which CUDA refuses to copy.
bool straddles(const void *host, size_t bytes) {
  return is_pinned(host, 1) && !is_pinned(host, bytes);
}

} // namespace

struct emulate::Stream {
  std::shared_ptr<Queue> queue = std::make_shared<Queue>();
};

struct emulate::Event {
  std::shared_ptr<Mark> mark;
};

void emulate::enqueue(Stream *stream, std::function<void()> work) {
  Lock lock(mutex);
  if (stream)
    stream->queue->pending.push_back(std::move(work));
  else
    work();
}

const char *cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "invalid argument";
}

cudaError_t cudaDriverGetVersion(int *version) {
  *version = 13000;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  return device >= 0 && device < kDevices ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device) {
  *properties = {"CPU emulation", 9, 0, kMultiprocessors, kMemory};
  return cudaSetDevice(device);
}

cudaError_t cudaDeviceGetPCIBusId(char *id, int size, int device) {
  std::snprintf(id, size, "emulated-%d", device);
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, int, int) {
  *value = sizeof emulate::shared_memory;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
  *free = *total = kMemory;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
  if (bytes > kMemory || posix_memalign(memory, 256, bytes))
    return cudaErrorMemoryAllocation;
  std::memset(*memory, 0xa5, bytes); // Nothing may count on new memory being zero.
  return cudaSuccess;
}

cudaError_t cudaFree(void *memory) {
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaHostRegister(void *host, size_t bytes, unsigned) {
  Lock lock(mutex);
  auto begin = static_cast<const char *>(host);
  auto next = pinned.lower_bound(begin);
  bool overlaps = is_pinned(host, 1) || (next != pinned.end() && next->first < begin + bytes);
  if (bytes == 0 || bytes > kMostPinned || overlaps)
    return cudaErrorInvalidValue;
  pinned.emplace(begin, bytes);
  return cudaSuccess;
}

cudaError_t cudaHostUnregister(void *host) {
  Lock lock(mutex);
  return pinned.erase(static_cast<char *>(host)) ? cudaSuccess : cudaErrorInvalidValue;
}

// As on Linux, kernels use the host's addresses, and so can read across registrations.
cudaError_t cudaHostGetDevicePointer(void **mapped, void *host, unsigned) {
  Lock lock(mutex);
  *mapped = host;
  return is_pinned(host, 1) ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned, int) {
  *stream = new emulate::Stream;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  Lock lock(mutex);
  stream->queue->drain();
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  emulate::enqueue(stream, [mark = event->mark] { mark->reach(); });
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) {
  *event = new emulate::Event;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  auto mark = event->mark = std::make_shared<Mark>();
  mark->queue = stream->queue;
  emulate::enqueue(stream, [mark] {
    mark->reached = true;
    mark->time = Clock::now();
  });
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  Lock lock(mutex);
  event->mark->reach();
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t from, cudaEvent_t to) {
  Lock lock(mutex);
  if (!from->mark->reached || !to->mark->reached)
    return cudaErrorInvalidValue;
  *milliseconds =
      std::chrono::duration<float, std::milli>(to->mark->time - from->mark->time).count();
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  Lock lock(mutex);
  if (straddles(src, bytes) || straddles(dst, bytes))
    return cudaErrorInvalidValue;
  stream->queue->pending.push_back([=] { std::memcpy(dst, src, bytes); });
  // As on a card, a transfer that is not pinned is synchronous.
  if (kind != cudaMemcpyDeviceToDevice &&
      !is_pinned(kind == cudaMemcpyHostToDevice ? src : dst, bytes))
    stream->queue->drain();
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *dst, int byte, size_t bytes, cudaStream_t stream) {
  emulate::enqueue(stream, [=] { std::memset(dst, byte, bytes); });
  return cudaSuccess;
}
