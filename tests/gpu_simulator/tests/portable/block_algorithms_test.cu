// CUB's warp and block primitives against the standard library.

#include <gtest/gtest.h>

#include <algorithm>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <numeric>

#include "gpu_simulator/tests/device_array.h"

namespace gpu_simulator {
namespace {

constexpr int kThreads = 96;
constexpr int kItems = 3;
constexpr int kTile = kThreads * kItems;
constexpr int kBins = 64;

class BlockAlgorithms : public testing::TestWithParam<int> {
 protected:
  std::mt19937_64 random{static_cast<std::uint64_t>(GetParam())};
  const int size = 1 + static_cast<int>(random() % kTile);
};

template <int kWidth>
__global__ void scan_warps(const std::int64_t* in, std::int64_t* out) {
  using Scan = cub::WarpScan<std::int64_t, kWidth>;
  __shared__ typename Scan::TempStorage storage[kThreads];
  const unsigned warp = threadIdx.x / 32 * (32 / kWidth) + threadIdx.x % 32 / kWidth;
  if (threadIdx.x % 32 >= 32 / kWidth * kWidth) return;
  const unsigned index = warp * kWidth + threadIdx.x % 32 % kWidth;
  Scan(storage[warp]).InclusiveSum(in[index], out[index]);
}

template <int kWidth>
void expect_warp_scans(std::vector<std::int64_t> values) {
  values.resize(kThreads / 32 * (32 / kWidth) * kWidth);
  const DeviceArray<std::int64_t> in(values), out(values.size());
  scan_warps<kWidth><<<1, kThreads>>>(in.data(), out.data());
  for (auto at = values.begin(); at != values.end(); at += kWidth) {
    std::inclusive_scan(at, at + kWidth, at);
  }
  EXPECT_EQ(out.read(), values) << kWidth;
}

TEST_P(BlockAlgorithms, WarpScan) {
  const auto values = random_values<std::int64_t>(random, kThreads, 1ULL << 50);
  expect_warp_scans<32>(values);
  expect_warp_scans<8>(values);
  expect_warp_scans<20>(values);  // through shared memory, not shuffles
}

__global__ void reduce_warp(const int* in, int size, int* out) {
  __shared__ cub::WarpReduce<int>::TempStorage storage;
  const int some = cub::WarpReduce<int>(storage).Sum(in[threadIdx.x], size);
  const int top = cub::WarpReduce<int>(storage).Reduce(in[threadIdx.x], cuda::maximum{});
  if (threadIdx.x != 0) return;
  out[0] = some;
  out[1] = top;
}

TEST_P(BlockAlgorithms, WarpReduce) {
  auto values = random_values<int>(random, 32, 1000);
  for (int& value : values) value -= 500;
  const int count = size % 32 + 1;
  const DeviceArray<int> in(values), out(2);
  reduce_warp<<<1, 32>>>(in.data(), count, out.data());
  EXPECT_EQ(out.read(), (std::vector{std::accumulate(values.begin(), values.begin() + count, 0),
                                     *std::max_element(values.begin(), values.end())}));
}

__global__ void sort_warp(int* values) {
  using Sort = cub::WarpMergeSort<int, kItems>;
  __shared__ Sort::TempStorage storage;
  int items[kItems];
  cub::LoadDirectBlocked(threadIdx.x, values, items);
  Sort(storage).Sort(items, cuda::std::less{});
  cub::StoreDirectBlocked(threadIdx.x, values, items);
}

TEST_P(BlockAlgorithms, WarpSort) {
  auto values = random_values<int>(random, 32 * kItems, 1000);
  const DeviceArray<int> data(values);
  sort_warp<<<1, 32>>>(data.data());
  std::sort(values.begin(), values.end());
  EXPECT_EQ(data.read(), values);
}

template <cub::BlockScanAlgorithm kAlgorithm>
__global__ void scan_block(const std::int64_t* in, int size, std::int64_t* out) {
  using Load = cub::BlockLoad<std::int64_t, kThreads, kItems, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Scan = cub::BlockScan<std::int64_t, kThreads, kAlgorithm>;
  __shared__ union {
    typename Load::TempStorage load;
    typename Scan::TempStorage scan;
  } storage;
  std::int64_t items[kItems];
  Load(storage.load).Load(in, items, size, 0);
  __syncthreads();
  Scan(storage.scan).InclusiveSum(items, items);
  cub::StoreDirectBlocked(threadIdx.x, out, items, size);
}

TEST_P(BlockAlgorithms, BlockScan) {
  auto values = random_values<std::int64_t>(random, size, 1ULL << 50);
  const DeviceArray<std::int64_t> in(values), raked(size), by_warps(size);
  scan_block<cub::BLOCK_SCAN_RAKING><<<1, kThreads>>>(in.data(), size, raked.data());
  scan_block<cub::BLOCK_SCAN_WARP_SCANS><<<1, kThreads>>>(in.data(), size, by_warps.data());
  std::inclusive_scan(values.begin(), values.end(), values.begin());
  EXPECT_EQ(raked.read(), values);
  EXPECT_EQ(by_warps.read(), values);
}

__global__ void reduce_block(const double* in, int size, double* out) {
  using Reduce = cub::BlockReduce<double, 1024>;
  __shared__ Reduce::TempStorage storage;
  const double sum = Reduce(storage).Sum(threadIdx.x < size ? in[threadIdx.x] : 1, size);
  if (threadIdx.x == 0) *out = sum;
}

TEST_P(BlockAlgorithms, BlockReduce) {
  const auto values = random_values<double>(random, size, 1ULL << 40);
  const DeviceArray<double> in(values), out(1);
  reduce_block<<<1, 1024>>>(in.data(), size, out.data());
  EXPECT_EQ(out.read()[0], std::accumulate(values.begin(), values.end(), 0.0));
}

__global__ void sort_and_count_block(std::int16_t* values, unsigned* counts) {
  using Sort = cub::BlockRadixSort<std::int16_t, kThreads, kItems>;
  using Histogram = cub::BlockHistogram<std::int16_t, kThreads, kItems, kBins>;
  __shared__ Sort::TempStorage sort;
  __shared__ Histogram::TempStorage histogram;
  __shared__ unsigned bins[kBins];
  std::int16_t items[kItems];
  cub::LoadDirectBlocked(threadIdx.x, values, items);
  Sort(sort).SortDescending(items);
  cub::StoreDirectBlocked(threadIdx.x, values, items);
  for (std::int16_t& item : items) item &= kBins - 1;
  Histogram(histogram).Histogram(items, bins);
  __syncthreads();
  if (threadIdx.x < kBins) counts[threadIdx.x] = bins[threadIdx.x];
}

TEST_P(BlockAlgorithms, BlockSortAndHistogram) {
  auto values = random_values<std::int16_t>(random, kTile, 1 << 16);
  const DeviceArray<std::int16_t> data(values);
  const DeviceArray<unsigned> out(kBins);
  sort_and_count_block<<<1, kThreads>>>(data.data(), out.data());
  std::sort(values.rbegin(), values.rend());
  std::vector<unsigned> counts(kBins);
  for (const std::int16_t value : values) ++counts[value & (kBins - 1)];
  EXPECT_EQ(data.read(), values);
  EXPECT_EQ(out.read(), counts);
}

INSTANTIATE_TEST_SUITE_P(Seed, BlockAlgorithms, testing::Values(1, 2, 3),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace gpu_simulator
