#pragma once

#include <filesystem>
#include <random>

#include "binning/column_sorter.h"
#include "cpu/cpu_device.h"

namespace treering {

// Bins the rows itself, so that small data can take the paths of data that lacks memory.
class CpuWithPaging final : public DeviceFactory {
 public:
  struct Shape {
    std::size_t spare_bytes = BinnedMatrix::kSpareBytes;
    std::uint32_t page_seed = 0;  // unless it is 0, it draws the pages and how many are resident
  };

  CpuWithPaging(ThreadPool& pool, const Kernels& kernels, Shape shape)
      : pool_(pool), kernels_(kernels), shape_(shape), cpu_(cpu_device(pool, kernels)) {}

  std::unique_ptr<ColumnSorter> make_sorter(const TrainingData& data,
                                            double weight_scale) override {
    return cpu_->make_sorter(data, weight_scale);
  }

  HistogramBudget histogram_budget(const TrainingData& /*data*/, const BinLayout& /*layout*/,
                                   std::size_t /*outputs*/) override {
    return {.gains_from_speculation = shape_.page_seed > 0};
  }

  std::unique_ptr<Device> make_device(const DeviceSetup& setup) override {
    const Dataset& data = setup.data.sets[0];
    MemoryPlan plan{.paging = {.folder = std::filesystem::temp_directory_path(),
                               .spare_bytes = shape_.spare_bytes}};
    std::mt19937 random(shape_.page_seed);
    for (std::size_t row = 0; shape_.page_seed > 0 && row < data.rows();) {
      const std::size_t end = std::min(data.rows(), row + 1 + random() % (data.rows() / 2 + 1));
      plan.paging.pages.push_back({std::exchange(row, end), end});
      plan.paging.resident_bytes = random() % 3 * data.rows() * setup.layout.columns.size();
      plan.validation_bytes = plan.paging.resident_bytes / 2;
    }
    return make_cpu_device(setup, pool_, kernels_,
                           std::make_shared<BinPages>(setup.layout, data, pool_, plan.paging),
                           plan);
  }

 private:
  ThreadPool& pool_;
  Kernels kernels_;
  Shape shape_;
  std::unique_ptr<DeviceFactory> cpu_;
};

}  // namespace treering
