// CUB's and Thrust's device-wide algorithms against the standard library.

#include <gtest/gtest.h>
#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
#include <thrust/transform.h>

#include <algorithm>
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_partition.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <numeric>

#include "gpu_simulator/tests/device_array.h"

namespace gpu_simulator {
namespace {

// The parameter bounds the size, so that both one tile and many are covered.
class DeviceAlgorithms : public testing::TestWithParam<int> {
 protected:
  std::mt19937_64 random{static_cast<std::uint64_t>(GetParam())};
  const int size = GetParam() - static_cast<int>(random() % (GetParam() / 4 + 1));
};

template <class Algorithm>
void with_scratch(Algorithm algorithm) {
  std::size_t bytes = 0;
  check(algorithm(nullptr, bytes));
  const DeviceArray<char> scratch(bytes);
  check(algorithm(scratch.data(), bytes));
}

struct IsOdd {
  constexpr bool operator()(std::uint32_t value) const { return value % 2 == 1; }
};

struct Square {
  constexpr std::int64_t operator()(std::int64_t value) const { return value * value; }
};

TEST_P(DeviceAlgorithms, RadixSortIsStable) {
  auto keys = random_values<float>(random, size, 5000);
  for (float& key : keys) key = (key - 2500) / 7;
  std::vector<std::uint32_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  const DeviceArray<float> keys_in(keys), keys_out(size);
  const DeviceArray<std::uint32_t> order_in(order), order_out(size);
  with_scratch([&](void* scratch, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys_in.data(), keys_out.data(),
                                           order_in.data(), order_out.data(), size);
  });
  std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) { return keys[a] < keys[b]; });
  std::sort(keys.begin(), keys.end());
  EXPECT_EQ(keys_out.read(), keys);
  EXPECT_EQ(order_out.read(), order);
}

TEST_P(DeviceAlgorithms, Scan) {
  auto values = random_values<std::int64_t>(random, size, 1ULL << 40);
  const DeviceArray<std::int64_t> in(values), out(size);
  with_scratch([&](void* scratch, std::size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(scratch, bytes, in.data(), out.data(), size);
  });
  std::exclusive_scan(values.begin(), values.end(), values.begin(), std::int64_t{0});
  EXPECT_EQ(out.read(), values);
}

TEST_P(DeviceAlgorithms, Reduce) {
  const auto values = random_values<double>(random, size, 1ULL << 30);
  const DeviceArray<double> in(values), out(1);
  with_scratch([&](void* scratch, std::size_t& bytes) {
    return cub::DeviceReduce::Sum(scratch, bytes, in.data(), out.data(), size);
  });
  EXPECT_EQ(out.read()[0], std::accumulate(values.begin(), values.end(), 0.0));
}

TEST_P(DeviceAlgorithms, ReduceByKey) {
  const auto keys = random_values<std::uint32_t>(random, size, 2);
  const auto values = random_values<std::int64_t>(random, size, 1ULL << 40);
  std::vector<std::uint32_t> runs;
  std::vector<std::int64_t> sums;
  for (int i = 0; i < size; ++i) {
    if (i == 0 || keys[i] != keys[i - 1]) {
      runs.push_back(keys[i]);
      sums.push_back(0);
    }
    sums.back() += values[i];
  }
  const DeviceArray<std::uint32_t> keys_in(keys), keys_out(size), count(1);
  const DeviceArray<std::int64_t> in(values), out(size);
  with_scratch([&](void* scratch, std::size_t& bytes) {
    return cub::DeviceReduce::ReduceByKey(scratch, bytes, keys_in.data(), keys_out.data(),
                                          in.data(), out.data(), count.data(), cuda::std::plus{},
                                          size);
  });
  EXPECT_EQ(keys_out.read(count.read()[0]), runs);
  EXPECT_EQ(out.read(count.read()[0]), sums);
}

TEST_P(DeviceAlgorithms, Select) {
  auto values = random_values<std::uint32_t>(random, size, 1000);
  const DeviceArray<std::uint32_t> in(values), out(size), count(1);
  with_scratch([&](void* scratch, std::size_t& bytes) {
    return cub::DeviceSelect::If(scratch, bytes, in.data(), out.data(), count.data(), size,
                                 IsOdd{});
  });
  std::erase_if(values, std::not_fn(IsOdd{}));
  EXPECT_EQ(out.read(count.read()[0]), values);
}

TEST_P(DeviceAlgorithms, Partition) {
  auto values = random_values<std::uint32_t>(random, size, 1000);
  const DeviceArray<std::uint32_t> in(values), out(size), count(1);
  with_scratch([&](void* scratch, std::size_t& bytes) {
    return cub::DevicePartition::If(scratch, bytes, in.data(), out.data(), count.data(), size,
                                    IsOdd{});
  });
  const auto rejected = std::stable_partition(values.begin(), values.end(), IsOdd{});
  std::reverse(rejected, values.end());  // CUB fills them in from the end
  EXPECT_EQ(count.read()[0], rejected - values.begin());
  EXPECT_EQ(out.read(), values);
}

TEST_P(DeviceAlgorithms, Histogram) {
  constexpr int kBins = 100;
  const auto values = random_values<int>(random, size, 10 * kBins);
  const DeviceArray<int> in(values), out(kBins);
  with_scratch([&](void* scratch, std::size_t& bytes) {
    return cub::DeviceHistogram::HistogramEven(scratch, bytes, in.data(), out.data(), kBins + 1, 0,
                                               10 * kBins, size);
  });
  std::vector<int> counts(kBins);
  for (const int value : values) ++counts[value / 10];
  EXPECT_EQ(out.read(), counts);
}

TEST_P(DeviceAlgorithms, ThrustTransformsAndReduces) {
  auto values = random_values<std::int64_t>(random, size, 1 << 20);
  const DeviceArray<std::int64_t> in(values), out(size);
  thrust::transform(thrust::device, in.data(), in.data() + size, out.data(), Square{});
  std::transform(values.begin(), values.end(), values.begin(), Square{});
  EXPECT_EQ(out.read(), values);
  EXPECT_EQ(thrust::reduce(thrust::device, out.data(), out.data() + size),
            std::accumulate(values.begin(), values.end(), std::int64_t{0}));
}

INSTANTIATE_TEST_SUITE_P(UpTo, DeviceAlgorithms, testing::Values(1, 100, 3000, 60000),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace gpu_simulator
