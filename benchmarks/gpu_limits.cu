// Measures the limits that a GPU trainer meets on this machine, and prints them as JSON.
// Usage: treering-bench-gpu-limits full|tiny|name. `tiny` suits the simulator, and `name` prints
// only the GPU's name.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <vector>

namespace {

constexpr unsigned kThreads = 512;
constexpr unsigned kSharedWords = 8192;  // 256 bins for each of the 32 banks
constexpr unsigned kUnroll = 8;

struct Sizes {
  std::size_t copy_bytes;
  unsigned atomics_per_thread;  // a multiple of kUnroll
  unsigned blocks_per_multiprocessor;
  unsigned launches;
};
constexpr Sizes kFull = {std::size_t{512} << 20, 16384, 4, 1000};
constexpr Sizes kTiny = {4096, kUnroll, 1, 2};

void check(cudaError_t result, const char* action) {
  if (result == cudaSuccess) return;
  std::fprintf(stderr, "CUDA failed to %s: %s\n", action, cudaGetErrorString(result));
  std::exit(1);
}

template <class Work>
double seconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  check(cudaDeviceSynchronize(), "finish its work");
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

template <class Work>
double median_seconds_of(Work work) {
  std::array<double, 5> times{};
  for (double& time : times) time = seconds_of(work);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void print(const char* name, double value) { std::printf(",\n \"%s\": %.5g", name, value); }

__global__ void do_nothing() {}

// Each lane keeps to its own bank, as in the histogram kernel. A 64-bit sum needs the returned
// value for its carry, which makes the thread wait for the atomic.
template <bool kUsesResult>
__global__ void add_to_shared_memory(unsigned count, unsigned* sink) {
  __shared__ unsigned words[kSharedWords];
  for (unsigned i = threadIdx.x; i < kSharedWords; i += kThreads) words[i] = 0;
  __syncthreads();
  const unsigned stride = 32 * (2 * threadIdx.x + 1);
  unsigned place = threadIdx.x;
  unsigned total = 0;
  for (unsigned done = 0; done < count; done += kUnroll) {
#pragma unroll
    for (unsigned i = 0; i < kUnroll; ++i) {
      place = (place + stride) % kSharedWords;
      const unsigned before = atomicAdd(&words[place], stride);
      if constexpr (kUsesResult) total ^= before;
    }
  }
  __syncthreads();
  sink[blockIdx.x * kThreads + threadIdx.x] = total + words[threadIdx.x];
}

void measure_copies(std::size_t bytes) {
  void* pinned = nullptr;
  void* device = nullptr;
  void* other = nullptr;
  const auto rate = [&](double seconds) { return static_cast<double>(bytes) / seconds / 1e9; };
  print("pinning_gb_per_s",
        rate(seconds_of([&] { check(cudaMallocHost(&pinned, bytes), "pin memory"); })));
  print("allocation_ms",
        1e3 * seconds_of([&] { check(cudaMalloc(&device, bytes), "allocate memory"); }));
  check(cudaMalloc(&other, bytes), "allocate memory");
  std::memset(pinned, 1, bytes);
  std::vector<char> pageable(bytes, 1);
  const auto copy_rate = [&](void* to, const void* from, cudaMemcpyKind kind) {
    return rate(median_seconds_of([&] { check(cudaMemcpy(to, from, bytes, kind), "copy"); }));
  };
  print("pinned_upload_gb_per_s", copy_rate(device, pinned, cudaMemcpyHostToDevice));
  print("pinned_download_gb_per_s", copy_rate(pinned, device, cudaMemcpyDeviceToHost));
  print("pageable_upload_gb_per_s", copy_rate(device, pageable.data(), cudaMemcpyHostToDevice));
  print("pageable_download_gb_per_s", copy_rate(pageable.data(), device, cudaMemcpyDeviceToHost));
  print("device_copy_read_and_write_gb_per_s",
        2 * copy_rate(other, device, cudaMemcpyDeviceToDevice));
  check(cudaFreeHost(pinned), "free memory");
  for (void* buffer : {device, other}) check(cudaFree(buffer), "free memory");
}

void measure_atomics(unsigned blocks, unsigned count) {
  unsigned* sink = nullptr;
  check(cudaMalloc(&sink, sizeof(unsigned) * blocks * kThreads), "allocate memory");
  const auto rate = [&](void (*kernel)(unsigned, unsigned*)) {
    const double seconds = median_seconds_of([&] {
      kernel<<<blocks, kThreads>>>(count, sink);
      check(cudaGetLastError(), "launch a kernel");
    });
    return static_cast<double>(blocks) * kThreads * count / seconds / 1e9;
  };
  print("shared_atomics_result_unused_billions_per_s", rate(add_to_shared_memory<false>));
  print("shared_atomics_result_used_billions_per_s", rate(add_to_shared_memory<true>));
  check(cudaFree(sink), "free memory");
}

void measure_launches(unsigned launches) {
  const auto microseconds = [&](bool waits) {
    const double seconds = median_seconds_of([&] {
      for (unsigned i = 0; i < launches; ++i) {
        do_nothing<<<1, 32>>>();
        check(waits ? cudaStreamSynchronize(nullptr) : cudaGetLastError(), "launch a kernel");
      }
    });
    return seconds / launches * 1e6;
  };
  print("launch_us", microseconds(false));
  print("launch_and_wait_us", microseconds(true));
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argc == 2 ? argv[1] : "";
  if (mode != "full" && mode != "tiny" && mode != "name") {
    std::fprintf(stderr, "usage: treering-bench-gpu-limits full|tiny|name\n");
    return 2;
  }
  double start_seconds = 0;
  if (mode != "name") start_seconds = seconds_of([] { check(cudaSetDevice(0), "start"); });
  cudaDeviceProp gpu{};
  check(cudaGetDeviceProperties(&gpu, 0), "find a GPU");
  std::printf("{\"gpu\": \"%s\"", gpu.name);
  if (mode != "name") {
    const Sizes sizes = mode == "full" ? kFull : kTiny;
    const auto multiprocessors = static_cast<unsigned>(gpu.multiProcessorCount);
    print("multiprocessors", multiprocessors);
    print("cuda_start_ms", 1e3 * start_seconds);
    measure_copies(sizes.copy_bytes);
    measure_atomics(multiprocessors * sizes.blocks_per_multiprocessor, sizes.atomics_per_thread);
    measure_launches(sizes.launches);
  }
  std::printf("}\n");
}
