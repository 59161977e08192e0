#include "../peer.h"

#include <chrono>
#include <cstring>
#include <stdexcept>

// supraseal-c2's one translation unit. It brings in sppark's MSM and NTT, so the
// kernels that are timed alone are the ones that prove.
#include <groth16_cuda.cu>

// sppark's host classes do not exist in the device pass.
#ifndef __CUDA_ARCH__
namespace {

cudaMemPool_t default_pool() {
  cudaMemPool_t pool;
  CUDA_OK(cudaDeviceGetDefaultMemPool(&pool, select_gpu().cid()));
  return pool;
}

// The peer allocates its scratch memory in every call. A pool that keeps what is
// freed makes that nearly free after the first.
const gpu_t &card() {
  uint64_t keep = UINT64_MAX;
  CUDA_OK(cudaMemPoolSetAttribute(default_pool(), cudaMemPoolAttrReleaseThreshold, &keep));
  return select_gpu();
}

void check(RustError::by_value error) {
  if (error.code == 0)
    return;
  std::string message = error.message ? error.message : "error " + std::to_string(error.code);
  free(error.message);
  throw std::runtime_error(message);
}

template <class Work> char *message_of(Work work) {
  try {
    work();
    return nullptr;
  } catch (const std::exception &error) {
    return strdup(error.what());
  }
}

class Event {
public:
  explicit Event(cudaStream_t stream) {
    CUDA_OK(cudaEventCreate(&event_));
    CUDA_OK(cudaEventRecord(event_, stream));
  }
  Event(const Event &) = delete;
  ~Event() { cudaEventDestroy(event_); }

  double seconds_since(const Event &start) const {
    float milliseconds;
    CUDA_OK(cudaEventSynchronize(event_));
    CUDA_OK(cudaEventElapsedTime(&milliseconds, start.event_, event_));
    return milliseconds / 1e3;
  }

private:
  cudaEvent_t event_;
};

} // namespace

char *peer_msm(void *sum, double *seconds, uint64_t points, uint64_t scalars, int log_size) {
  return message_of([&] {
    card();
    const size_t count = size_t{1} << log_size;
    const dev_ptr_t<affine_t> resident_points{reinterpret_cast<affine_t *>(points), count};
    const dev_ptr_t<fr_t> resident_scalars{reinterpret_cast<fr_t *>(scalars), count};
    msm_t<bucket_t, point_t, affine_t, fr_t> msm{nullptr, count};
    point_t result;

    const auto start = std::chrono::steady_clock::now();
    check(msm.invoke(result, resident_points, count, resident_scalars));
    *seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    memcpy(sum, &result, sizeof result);
  });
}

char *peer_ntt(double *seconds, uint64_t values, int log_size) {
  return message_of([&] {
    stream_t &stream = card();
    const Event start{stream};
    NTT::Base_dev_ptr(stream, reinterpret_cast<fr_t *>(values), log_size, NTT::InputOutputOrder::NR,
                      NTT::Direction::forward, NTT::Type::standard);
    *seconds = Event{stream}.seconds_since(start);
  });
}

char *peer_trim() {
  return message_of([] {
    card().sync();
    CUDA_OK(cudaMemPoolTrimTo(default_pool(), 0));
  });
}

char *peer_load_key(void **key, const char *path) {
  return message_of([&] {
    SRS *loading = new SRS{path};
    loading->get_vk(); // waits for the thread that reads the points
    *key = loading;
  });
}

void peer_free_key(void *key) { delete static_cast<SRS *>(key); }

char *peer_prove(void *proofs, void *key, peer_partition partition, const void *r, const void *s,
                 size_t count) {
  return message_of([&] {
    card();
    const auto scalars = [](const void *values) { return static_cast<const fr_t *>(values); };
    const Assignment<fr_t> assignment{
        .a_aux_density = partition.aux_in_a,
        .a_aux_bit_len = partition.aux_count,
        .a_aux_popcount = partition.aux_in_a_count,
        .b_inp_density = partition.inputs_in_b,
        .b_inp_bit_len = partition.input_count,
        .b_inp_popcount = partition.inputs_in_b_count,
        .b_aux_density = partition.aux_in_b,
        .b_aux_bit_len = partition.aux_count,
        .b_aux_popcount = partition.aux_in_b_count,
        .a = scalars(partition.a),
        .b = scalars(partition.b),
        .c = scalars(partition.c),
        .abc_size = partition.rows,
        .inp_assignment_data = scalars(partition.inputs),
        .inp_assignment_size = partition.input_count,
        .aux_assignment_data = scalars(partition.aux),
        .aux_assignment_size = partition.aux_count,
    };
    const std::vector<Assignment<fr_t>> batch(count, assignment);
    check(generate_groth16_proofs_c(batch.data(), count, scalars(r), scalars(s),
                                    static_cast<groth16_proof *>(proofs),
                                    *static_cast<SRS *>(key)));
  });
}
#endif
