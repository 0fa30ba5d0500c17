#include <utility>

#include "base/memory.h"
#include "binning/host_sorter.h"
#include "cpu/cpu_device.h"

namespace treering {
namespace {

class CpuFactory final : public DeviceFactory {
 public:
  CpuFactory(ThreadPool& pool, const Kernels& kernels, std::shared_ptr<KeptBins> bins,
             std::optional<CpuMemory> memory)
      : pool_(pool), kernels_(kernels), kept_(std::move(bins)), memory_(std::move(memory)) {}

  std::unique_ptr<ColumnSorter> make_sorter(const TrainingData& data,
                                            double weight_scale) override {
    const Dataset& rows = data.sets[0];
    if (!memory_) return host_sorter(rows, data.schema, weight_scale, pool_);
    tidy_after(rows);
    require_room_for_rows(rows, memory_->budget, pool_.size());
    return host_sorter(rows, data.schema, weight_scale, pool_, memory_->budget,
                       memory_->params.max_bin);
  }

  HistogramBudget histogram_budget(const TrainingData& data, const BinLayout& layout,
                                   std::size_t outputs) override {
    earlier_ = kept_ ? kept_->find<BinPages>(layout) : nullptr;
    if (!memory_) return {};
    if (!earlier_) tidy_after(data.sets[0]);
    // After a move, the kept bins are of other rows, and make_device neither uses nor frees them.
    const bool may_apply = earlier_ && earlier_->rows() == data.sets[0].rows();
    plan_ = plan_memory({data, layout, memory_->params, outputs, memory_->scores_training_set,
                         may_apply ? earlier_.get() : nullptr},
                        memory_->budget, pool_);
    return plan_.histograms;
  }

  std::unique_ptr<Device> make_device(const DeviceSetup& setup) override {
    std::shared_ptr<const BinPages> bins = std::exchange(earlier_, nullptr);
    if (!bins || setup.rows_have_moved || !plan_.keeps_earlier_bins) {
      const bool keeps = kept_ && !setup.rows_have_moved;
      const bool frees = std::exchange(bins, nullptr) != nullptr;
      if (keeps) kept_->keep(nullptr);
      if (frees) return_freed_memory();
      bins =
          std::make_shared<const BinPages>(setup.layout, setup.data.sets[0], pool_, plan_.paging);
      if (keeps) kept_->keep(bins);
      tidy_after(setup.data.sets[0]);
    }
    return make_cpu_device(setup, pool_, kernels_, std::move(bins), plan_,
                           memory_ ? memory_->on_paging : nullptr);
  }

  // Under a limit, the next device may need the room that the kept bins take.
  void drop_rows() override {
    if (kept_ && memory_ && memory_->budget.limit()) kept_->keep(nullptr);
  }

 private:
  // Returns what the last step has freed to the system, unless that would be much of a small
  // training's time.
  void tidy_after(const Dataset& rows) const {
    constexpr std::size_t kManyRows = 1U << 18;
    if (rows.rows() >= kManyRows || (memory_ && memory_->budget.limit())) return_freed_memory();
  }

  ThreadPool& pool_;
  Kernels kernels_;
  std::shared_ptr<KeptBins> kept_;  // null if the bins serve only one device
  std::optional<CpuMemory> memory_;
  // These two are from `histogram_budget`, for `make_device`.
  std::shared_ptr<const BinPages> earlier_;
  MemoryPlan plan_;
};

}  // namespace

std::unique_ptr<DeviceFactory> cpu_device(ThreadPool& pool, const Kernels& kernels,
                                          std::shared_ptr<KeptBins> bins,
                                          std::optional<CpuMemory> memory) {
  return std::make_unique<CpuFactory>(pool, kernels, std::move(bins), std::move(memory));
}

}  // namespace treering
