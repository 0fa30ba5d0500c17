#include <thrust/iterator/counting_iterator.h>

#include <cub/device/device_select.cuh>

#include "gpu/kernels/sampling.h"

namespace treering::gpu {
namespace {

struct IsSampled {
  RowSample sample;
  RowPlaces places;

  __device__ bool operator()(std::uint32_t row) const {
    const std::uint32_t run = count_up_to(places.first_local, places.runs, row) - 1;
    return sample.has(places.first_global[run] + (row - places.first_local[run]));
  }
};

const thrust::counting_iterator<std::uint32_t> kAllRows(0);

}  // namespace

std::size_t scratch_to_sample(std::uint32_t rows) {
  std::size_t bytes = 0;
  std::uint32_t* const none = nullptr;
  check(cub::DeviceSelect::If(nullptr, bytes, kAllRows, none, none, rows, IsSampled{}),
        "plan a sample");
  return bytes;
}

void draw_sample(cudaStream_t stream, const RowSample& sample, const RowPlaces& places,
                 const RowLists& lists, std::byte* scratch, std::size_t scratch_bytes) {
  if (lists.length == 0) return;
  check(cub::DeviceSelect::If(scratch, scratch_bytes, kAllRows, lists.list(RowLists::kRootList),
                              &lists.ranges->end, lists.length, IsSampled{sample, places}, stream),
        "sample rows");
}

}  // namespace treering::gpu
