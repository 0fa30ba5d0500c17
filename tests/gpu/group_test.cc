// Allreduce on device buffers, as a program of the user's would call it.

#include <deque>

#include "gpu/cuda/gpu_group.h"
#include "gpu/cuda/memory.h"
#include "gpu_support.h"

namespace treering::gpu {
namespace {

constexpr std::size_t kValues = 1000;
constexpr int kGpus = 3;  // rank 0 has one, and rank 1 has two

template <class T>
T value_of(int gpu, std::size_t i) {
  return static_cast<T>((i * 7 + static_cast<std::size_t>(gpu) * 13) % 40);
}

class Worker {
 public:
  explicit Worker(Group& group) : gpus_(group.rank() == 0 ? std::vector{0} : std::vector{1, 2}) {
    int devices = 0;
    check(cudaGetDeviceCount(&devices), "count devices");
    for (const int gpu : gpus_) {
      streams.push_back(owned_.emplace_back(gpu % devices));
      std::byte* buffer = nullptr;
      memory_.emplace_back(streams.back())
          .resize(buffer, bytes_with_checks(kValues, sum_of<double>()));
      buffers_.push_back(buffer);
    }
  }

  // Two calls in a row, with no wait between them.
  template <class T, class Combine>
  void expect_reduction(GpuGroup& links, const Reducer& reducer, Combine combine) {
    std::vector<T> values(kValues);
    for (std::size_t own = 0; own < gpus_.size(); ++own) {
      for (std::size_t i = 0; i < kValues; ++i) values[i] = value_of<T>(gpus_[own], i);
      streams[own].copy(buffers_[own], values.data(), kValues * sizeof(T));
      streams[own].synchronise();
    }
    links.allreduce(buffers_, kValues, reducer);
    links.allreduce(buffers_, kValues, reducer);
    links.wait();
    std::vector<T> expected(kValues);
    for (std::size_t i = 0; i < kValues; ++i) {
      T once = value_of<T>(0, i);
      for (int gpu = 1; gpu < kGpus; ++gpu)
        once = static_cast<T>(combine(once, value_of<T>(gpu, i)));
      expected[i] = static_cast<T>(combine(combine(once, once), once));
    }
    for (std::size_t own = 0; own < gpus_.size(); ++own) {
      streams[own].copy(values.data(), buffers_[own], kValues * sizeof(T));
      streams[own].synchronise();
      EXPECT_TRUE(values == expected) << "values of " << sizeof(T) << " bytes";
    }
  }

  template <class T>
  void expect_sum_min_max(GpuGroup& links) {
    expect_reduction<T>(links, sum_of<T>(), std::plus{});
    expect_reduction<T>(links, min_of<T>(), [](T a, T b) { return std::min(a, b); });
    expect_reduction<T>(links, max_of<T>(), [](T a, T b) { return std::max(a, b); });
  }

  std::vector<Stream> streams;

 private:
  std::vector<int> gpus_;
  std::deque<OwnedStream> owned_;
  std::deque<DeviceMemory> memory_;
  std::vector<void*> buffers_;
};

using DeviceBuffers = OverEachTransport;
INSTANTIATE_TEST_SUITE_P(Gpu, DeviceBuffers, each_transport(), transport_name);

TEST_P(DeviceBuffers, AreReducedOverAllGpusOfAllWorkers) {
  run_job(2, [](Group& group) {
    Worker worker(group);
    GpuGroup links(group, worker.streams, agree_on_transport(group, worker.streams.size()));
    EXPECT_EQ(links.transport().nccl, nccl()) << links.transport().why_not_nccl;
    worker.expect_sum_min_max<std::uint8_t>(links);
    worker.expect_sum_min_max<std::int32_t>(links);
    worker.expect_sum_min_max<std::uint64_t>(links);
    worker.expect_sum_min_max<float>(links);
    worker.expect_sum_min_max<double>(links);
    // NCCL has neither of these.
    worker.expect_sum_min_max<std::int16_t>(links);
    worker.expect_reduction<std::uint32_t>(links, bit_or_of<std::uint32_t>(), std::bit_or{});
    group.barrier();
  });
}

}  // namespace
}  // namespace treering::gpu
