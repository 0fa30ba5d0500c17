#include "gpu/cuda/gpu_device.h"

#include <new>

#include "base/error.h"
#include "base/system.h"
#include "dataset/views.h"
#include "gpu/cuda/device_grower.h"
#include "gpu/cuda/guided_tree.h"
#include "gpu/cuda/streaming.h"
#include "gpu/device_array.h"

namespace treering::gpu {
namespace {

class GpuDevice final : public Device {
 public:
  // Plans its memory. `load` follows if the plan fits.
  GpuDevice(const DeviceSetup& setup, const std::deque<RawShard>& raw,
            std::span<const Residency> residencies, std::optional<GpuGroup>& links,
            ThreadPool& pool, const Tuning& tuning)
      : setup_(setup),
        pool_(pool),
        tuning_(tuning),
        gpu_of_rows_(gpu_holding(setup.data.sets[0])),
        shape_(shape_within(setup.budget)),
        shards_(setup, shape_, raw, residencies, links, pool, tuning),
        guided_(setup, shards_),
        fetched_(raw[0].stream()) {
    if (shape_.trees > 0) grower_ = std::make_unique<DeviceGrower>(setup, shape_, shards_);
    fetched_.reserve(setup.outputs * sizeof(GradientSum));
  }

  Shards& shards() { return shards_; }

  void load(std::deque<RawShard>& raw, const Streaming& streaming) {
    streaming_ = streaming;
    for (std::size_t i = 0; i < shards_.size(); ++i) {
      Shard& shard = shards_[i];
      Uploader uploader(shard.stream, tuning_.upload_bytes, pool_);
      shard.memory.allocate(uploader);
      shard.bins.load(raw[i], uploader);
      shard.sets.load(uploader);
      shard.trees.reset();
    }
  }

  ScoredSets& scored_sets() override { return shards_.scores(); }

  RoundGrower* round_grower(const HistogramBudget& agreed, const Group& group) override {
    shards_.start_round(group);
    if (!grower_ || (group.size() > 1 && !shards_.links().transport().nccl)) return nullptr;
    const std::uint32_t trees = shape_within(agreed).trees;
    grower_->grow_together(trees);
    return trees > 0 ? grower_.get() : nullptr;
  }

  std::vector<HostBins> training_bins() override {
    // A worker that starts anew reads its rows from their source, and so needs no second copy.
    if (!streaming_.fits_host()) {
      fail<WorkerError>(
          "{} cannot move rows, as it has no room for a copy of the {} that its GPUs stream\n  "
          "next: if it happens again, give the job more memory",
          host_name(), show_bytes(streaming_.host_bytes));
    }
    std::vector<HostBins> bins;
    bins.reserve(shards_.size());
    for (const Shard& shard : shards_) bins.push_back(shard.bins.download());
    return bins;
  }

  // It counts all memory in use as growing with the rows, and leaves a third of the GPU free. A
  // worker that streams takes no more rows.
  std::uint64_t most_rows() override {
    if (streaming_.gpus > 0) return setup_.data.sets[0].rows();
    double growth = kMaxRowsPerWorker;
    for (const Shard& shard : shards_) {
      const auto used = static_cast<double>(shard.memory.bytes());
      const auto spare = static_cast<double>(available_memory(shard.stream, tuning_.memory_bytes));
      growth = std::min(growth, (used + spare) / (1.5 * used));
    }
    return static_cast<std::uint64_t>(growth * static_cast<double>(setup_.data.sets[0].rows()));
  }

  void reset_margins(std::span<const float> base_margins) override {
    Message message;
    const auto values = message.add(base_margins);
    shards_.forget_margins();
    for (Shard& shard : shards_) {
      shard.sets.reset_margins(values.in(shard.step_mailbox.send(message)));
      for (std::size_t set = 0; set < setup_.data.sets.size(); ++set) {
        const SharedValues& own = setup_.data.sets[set].base_margins;
        if (!own.empty()) give(shard, set, own, shard.sets.margins(set));
      }
    }
  }

  std::vector<GradientPair> compute_gradients(const GradientInputs& inputs,
                                              Group& /*group*/) override {
    Message message;
    const auto spreads = message.add(inputs.spreads);
    return combine_outputs<GradientPair>(shards_.max_of_magnitudes(), [&](Shard& shard) {
      shard.gradients.compute(inputs, spreads.in(shard.step_mailbox.send(message)));
      return shard.gradients.largest();
    });
  }

  SharedValues training_margins() override {
    if (!gpu_of_rows_) return shards_.scores().predictions(0, LinkFunction::kIdentity);
    const std::size_t rows = setup_.data.sets[0].rows();
    const DeviceArray copy =
        allocate_array(*gpu_of_rows_, NumberType::kFloat32, {setup_.outputs * rows});
    for (const Shard& shard : shards_) {
      const Scores<float> own = shard.sets.margins(0);
      float* const first = static_cast<float*>(copy.data) + shard.sets.range(0).begin;
      for (std::size_t k = 0; k < own.outputs && own.rows > 0; ++k) {
        check(cudaMemcpyPeerAsync(first + k * rows, copy.device, own.output(k), shard.stream.device,
                                  own.rows * sizeof(float), shard.stream.use()),
              "copy margins");
      }
    }
    shards_.wait();
    return adopt_values(copy);
  }

  std::vector<GradientPair> take_gradients(const CustomGradients& given) override {
    for (Shard& shard : shards_) {
      const auto [gradients, hessians] = shard.gradients.room_for_given();
      give(shard, 0, given.gradients, gradients);
      give(shard, 0, given.hessians, hessians);
      shard.gradients.take_given();
    }
    std::vector<GradientPair> largest(setup_.outputs);
    for (const Shard& shard : shards_) {
      const auto own = shard.stream.fetch(shard.gradients.largest(), setup_.outputs);
      for (std::size_t k = 0; k < own.size(); ++k)
        largest[k] = {larger(largest[k].gradient, own[k].gradient),
                      larger(largest[k].hessian, own[k].hessian)};
    }
    return largest;
  }

  std::vector<GradientSum> sum_gradients(const RowSample& sample,
                                         std::span<const GradientScale> scales,
                                         Group& /*group*/) override {
    scales_.assign(scales.begin(), scales.end());
    Message message;
    const auto values = message.add(scales);
    return combine_outputs<GradientSum>(sum_of<std::int64_t>(), [&](Shard& shard) {
      shard.gradients.sum(sample, values.in(shard.step_mailbox.send(message)));
      return shard.gradients.totals();
    });
  }

  void start_tree(std::uint32_t output, std::span<const std::uint8_t> columns) override {
    // A tree that is replayed needs no gradients, and may come before any.
    guided_.start(output, scales_.empty() ? GradientScale{} : scales_[output], columns);
  }

  std::vector<Split> find_splits(std::span<const HistogramTask> batch, const SplitRule& rule,
                                 Group& group) override {
    return guided_.find_splits(batch, rule, group);
  }

  void split_rows(const Tree& tree, std::span<const std::uint32_t> nodes) override {
    guided_.split_rows(tree, nodes);
  }

  void finish_tree(const Tree& tree) override { guided_.finish(tree); }

 private:
  RoundShape shape_within(const HistogramBudget& budget) const {
    return fit_round(setup_.params, setup_.layout, setup_.outputs, setup_.totals[0].rows, budget);
  }

  // Copies a shard's rows out of `values`, which has all the worker's. If those are on a GPU,
  // they must last until the shard's stream has been waited for. No collective may be under way.
  void give(const Shard& shard, std::size_t set, const SharedValues& values,
            Scores<float> to) const {
    Uploader uploader(shard.stream, tuning_.upload_bytes, pool_);
    for (std::size_t k = 0; k < to.outputs; ++k) {
      const std::size_t first = k * setup_.data.sets[set].rows() + shard.sets.range(set).begin;
      uploader.copy_values(to.output(k), values, first, to.rows);
    }
  }

  // `start(shard)` returns a value for each output, in device memory.
  template <class T, class Start>
  std::vector<T> combine_outputs(const Reducer& reducer, Start start) {
    std::vector<T*> buffers;
    buffers.reserve(shards_.size());
    for (Shard& shard : shards_) buffers.push_back(start(shard));
    const std::size_t bytes = setup_.outputs * sizeof(T);
    shards_.allreduce([&](std::size_t i) { return buffers[i]; }, bytes / reducer.element_size,
                      reducer);
    fetched_.fetch(buffers[0], bytes);
    shards_.wait();
    const auto* const values = reinterpret_cast<const T*>(fetched_.data());
    return {values, values + setup_.outputs};
  }

  const DeviceSetup setup_;
  ThreadPool& pool_;
  Tuning tuning_;
  std::optional<int> gpu_of_rows_;  // if the training rows were given on one
  RoundShape shape_;
  Shards shards_;
  GuidedTree guided_;
  std::unique_ptr<DeviceGrower> grower_;  // null if the host must guide all trees
  Pinned fetched_;
  Streaming streaming_;
  std::vector<GradientScale> scales_;
};

}  // namespace

std::unique_ptr<Device> make_gpu_device(const DeviceSetup& setup, std::deque<RawShard>& raw,
                                        std::optional<GpuGroup>& links, ThreadPool& pool,
                                        const Tuning& tuning, std::string& notice) {
  std::unique_ptr<GpuDevice> device;
  const auto plan = [&](std::span<const Residency> residencies) -> Shards& {
    device.reset();
    device = std::make_unique<GpuDevice>(setup, raw, residencies, links, pool, tuning);
    return device->shards();
  };
  const Streaming streaming = fit_shards(setup, raw, pool, tuning, plan);
  try {
    device->load(raw, streaming);
  } catch (const std::bad_alloc&) {
    if (streaming.gpus == 0) throw;
    device.reset();
    streaming.refuse_host_memory();
  }
  if (streaming.gpus > 0) notice = streaming.notice();
  return device;
}

}  // namespace treering::gpu
