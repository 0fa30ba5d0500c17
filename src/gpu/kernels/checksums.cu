#include "gpu/kernels/checksums.h"
#include "gpu/kernels/common.cuh"

namespace treering::gpu {
namespace {

// It is 5 modulo 8, so its powers repeat as late as those of any number, at every width.
constexpr std::uint64_t kMultiplier = 0x9E3779B97F4A7C15;
constexpr std::uint32_t kLoadsAhead = 8;

// A thread for each check, so that a warp reads consecutive values and no atomics are needed. It
// writes the checks if `damaged` is null, and else verifies them.
template <class Word>
__global__ void __launch_bounds__(kThreads)
    compute_checks(CheckedBuffer buffer, std::uint64_t salt, std::uint32_t* damaged) {
  const std::size_t own = std::size_t{blockIdx.x} * kThreads + threadIdx.x;
  if (own >= buffer.checks) return;
  Word* const words = static_cast<Word*>(buffer.data);
  std::uint64_t sum = salt * (2 * own + 1);
#pragma unroll 1
  for (std::size_t first = own; first < buffer.values; first += kLoadsAhead * buffer.checks) {
    Word loaded[kLoadsAhead] = {};
#pragma unroll
    for (std::uint32_t i = 0; i < kLoadsAhead; ++i) {
      if (first + i * buffer.checks < buffer.values) loaded[i] = words[first + i * buffer.checks];
    }
#pragma unroll
    for (std::uint32_t i = 0; i < kLoadsAhead; ++i) {
      if (first + i * buffer.checks < buffer.values) sum = sum * kMultiplier + loaded[i];
    }
  }
  Word& stored = words[buffer.first_check + own];
  if (damaged != nullptr && stored != static_cast<Word>(sum)) *damaged = 1;
  stored = damaged == nullptr ? static_cast<Word>(sum) : Word{0};
}

auto kernel_for(std::uint32_t width) {
  return width == 1   ? compute_checks<std::uint8_t>
         : width == 4 ? compute_checks<std::uint32_t>
                      : compute_checks<std::uint64_t>;
}

}  // namespace

void write_checks(cudaStream_t stream, const CheckedBuffer& buffer, std::uint64_t salt) {
  Launch{"write checksums", stream, blocks_for(buffer.checks)}(
      kernel_for(buffer.width), buffer, salt, static_cast<std::uint32_t*>(nullptr));
}

void verify_checks(cudaStream_t stream, const CheckedBuffer& buffer, std::uint64_t salt,
                   std::uint32_t* damaged) {
  Launch{"verify checksums", stream, blocks_for(buffer.checks)}(kernel_for(buffer.width), buffer,
                                                                salt, damaged);
}

void load_check_kernels() {
  for (const std::uint32_t width : {1U, 4U, 8U}) {
    cudaFuncAttributes ignored{};
    check(cudaFuncGetAttributes(&ignored, kernel_for(width)), "load a kernel");
  }
}

}  // namespace treering::gpu
