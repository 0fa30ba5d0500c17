// Sums a buffer in GPU memory over all workers, by NCCL if they all have it:
//   treering run -np 4 -- treering-example-gpu-allreduce
// Link it with treering::treering and the CUDA runtime. It survives the loss of a worker.

#include <cuda_runtime_api.h>
#include <treering/gpu_group.h>

#include <memory>
#include <string>
#include <vector>

namespace {

constexpr std::size_t kValues = 1U << 16;
constexpr std::size_t kBytes = kValues * sizeof(float);

void check(cudaError_t result) {
  if (result != cudaSuccess) throw treering::Error(cudaGetErrorString(result));
}

void sum_ranks(treering::Communicator& job) {
  int devices = 0;
  check(cudaGetDeviceCount(&devices));
  const int device = static_cast<int>(job.rank()) % devices;
  check(cudaSetDevice(device));
  void* memory = nullptr;
  check(cudaMalloc(&memory, kBytes));
  const std::unique_ptr<void, decltype(&cudaFree)> buffer(memory, cudaFree);
  std::vector<float> values(kValues, static_cast<float>(job.rank() + 1));
  check(cudaMemcpy(buffer.get(), values.data(), kBytes, cudaMemcpyHostToDevice));

  treering::GpuGroup gpus(job, {{device}});  // {device, stream} for a stream of your own
  gpus.allreduce(buffer.get(), kValues, treering::sum_of<float>());

  check(cudaMemcpy(values.data(), buffer.get(), kBytes, cudaMemcpyDeviceToHost));
  if (job.rank() != 0) return;
  job.print("the sum is " + std::to_string(static_cast<int>(values.back())) +
            (gpus.used_nccl() ? ", by NCCL\n" : ", by the host\n"));
}

}  // namespace

int main() { return treering::run_worker(sum_ranks); }
