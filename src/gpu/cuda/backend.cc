#include "gpu/backend.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <future>
#include <utility>

#include "binning/host_sorter.h"
#include "gpu/cuda/binned_shard.h"
#include "gpu/cuda/gpu_device.h"
#include "gpu/cuda/gpu_sorter.h"
#include "gpu/cuda/raw_shard.h"
#include "gpu/cuda/set_rows.h"

namespace treering::gpu {
namespace {

constexpr std::size_t kSparseEntryBytes =
    BinnedShard::kEntryBytesByRow + BinnedShard::kEntryBytesByColumn;

// Sparse pieces that are read through a reader count as nothing, since only a pass would tell.
std::size_t bytes_of_values(const Dataset& set, Range range) {
  std::size_t bytes = 0;
  set.for_each_piece(range, [&](const Piece& piece, Range rows, std::size_t /*first*/) {
    if (!piece.sparse()) {
      bytes += rows.size() * piece.rows.width * sizeof(float);
    } else if (!piece.reader) {
      bytes += (piece.rows.offsets[rows.end] - piece.rows.offsets[rows.begin]) * sizeof(Entry);
    }
  });
  return bytes;
}

// An estimate of all that one GPU holds during training, apart from histograms.
std::size_t bytes_for_rows(const TrainingData& data, const BinLayout& layout, std::size_t outputs,
                           const std::deque<RawShard>& shards, std::size_t index) {
  const std::size_t rows = shards[index].rows().size();
  const std::size_t dense_bins = rows * divide_up(layout.dense_columns, 32) * 32;
  const std::size_t sparse_bins =
      std::min(3 * shards[index].bytes(),
               rows * (layout.columns.size() - layout.dense_columns) * kSparseEntryBytes);
  std::size_t bytes = 2 * dense_bins + sparse_bins;
  for (const Dataset& set : data.sets) {
    const Range range = rows_of_shard(set, shards.size(), index);
    // Margins, gradients, positions and lists for each output, and room to order the rows.
    bytes += range.size() * (64 + 24 * outputs);
    if (&set != data.sets.data()) bytes += bytes_of_values(set, range);
  }
  return bytes;
}

// A device holds two batches besides the histograms that it keeps. So this takes at most a quarter
// of what the rows leave free, and other folds and workers can share the GPU. Since the rows' need
// is only an estimate, it never pushes the budget down to nothing.
HistogramBudget budget_within(std::size_t available, std::size_t for_rows) {
  const std::size_t spare = std::max(available - std::min(available, for_rows), available / 8);
  return {.batch_bytes = spare / 16, .kept_bytes = spare / 8, .gains_from_speculation = true};
}

class GpuFactory final : public DeviceFactory {
 public:
  // `streams` waits until the worker's GPUs are open, so it is called as late as possible. For
  // `links` and `notice`, see make_gpu_device.
  GpuFactory(std::function<std::vector<Stream>()> streams, std::optional<GpuGroup>& links,
             ThreadPool& pool, const Tuning& tuning, std::string& notice)
      : streams_(std::move(streams)),
        links_(links),
        pool_(pool),
        tuning_(tuning),
        notice_(notice) {}

  std::unique_ptr<ColumnSorter> make_sorter(const TrainingData& data,
                                            double weight_scale) override {
    if (std::ranges::all_of(shards(data), can_sort))
      return gpu_sorter(shards_, data, weight_scale, pool_, tuning_);
    // A GPU that is nearly full may still have room to train. If not, the device says how much it
    // needs.
    return host_sorter(data.sets[0], data.schema, weight_scale, pool_);
  }

  HistogramBudget histogram_budget(const TrainingData& data, const BinLayout& layout,
                                   std::size_t outputs) override {
    HistogramBudget least{.batch_bytes = SIZE_MAX};
    for (std::size_t i = 0; i < shards(data).size(); ++i) {
      RawShard& shard = shards_[i];
      const std::size_t for_rows = bytes_for_rows(data, layout, outputs, shards_, i);
      std::size_t available = available_memory(shard.stream(), tuning_.memory_bytes);
      // The device is made while the raw values are still there, so they must leave it ample room.
      if (available < 2 * for_rows + shard.bytes_to_become_resident()) {
        shard.evict();
        available = available_memory(shard.stream(), tuning_.memory_bytes);
      }
      const HistogramBudget own =
          budget_within(available, for_rows + shard.bytes_to_become_resident());
      if (own.batch_bytes < least.batch_bytes) least = own;
    }
    return least;
  }

  std::unique_ptr<Device> make_device(const DeviceSetup& setup) override {
    auto device = make_gpu_device(setup, shards(setup.data), links_, pool_, tuning_, notice_);
    drop_rows();
    return device;
  }

  void drop_rows() override { shards_.clear(); }

 private:
  std::deque<RawShard>& shards(const TrainingData& data) {
    if (!shards_.empty()) return shards_;
    const std::vector<Stream> streams = streams_();
    std::deque<RawShard> made;
    for (const Stream& stream : streams) {
      const Range rows = rows_of_shard(data.sets[0], streams.size(), made.size());
      made.emplace_back(data.sets[0], rows, data.schema.features, stream, pool_, tuning_);
    }
    shards_.swap(made);
    return shards_;
  }

  std::function<std::vector<Stream>()> streams_;
  std::optional<GpuGroup>& links_;
  ThreadPool& pool_;
  Tuning tuning_;
  std::string& notice_;
  std::deque<RawShard> shards_;  // from the first call that needs them until the device is made
};

class CudaBackend final : public Backend {
 public:
  // Opening a GPU takes a good part of a second. The GPUs open side by side, while the host reads
  // its rows and fits the base score.
  CudaBackend(const std::vector<GpuInfo>& gpus, const Tuning& tuning) : tuning_(tuning) {
    for (const GpuInfo& gpu : gpus) {
      const auto open = [number = gpu.number] {
        return std::make_unique<const OwnedStream>(number);
      };
      opening_.push_back(std::async(open).share());
    }
  }

  std::unique_ptr<DeviceFactory> device(ThreadPool& pool) override {
    return std::make_unique<GpuFactory>([this] { return streams(); }, links_, pool, tuning_,
                                        streaming_notice_);
  }

  std::string streaming_notice() const override { return streaming_notice_; }

  Transport connect(Group& group, const Transport& agreed) override {
    GpuGroup& links = links_.emplace(group, streams(), agreed);
    if (group.size() > 1) links.count_waits();
    return links.transport();
  }

  void disconnect() override { links_.reset(); }

 private:
  // Waits until all are open.
  std::vector<Stream> streams() const {
    std::vector<Stream> opened;
    opened.reserve(opening_.size());
    for (const auto& stream : opening_) opened.push_back(*stream.get());
    return opened;
  }

  Tuning tuning_;
  std::vector<std::shared_future<std::unique_ptr<const OwnedStream>>> opening_;
  std::optional<GpuGroup> links_;
  std::string streaming_notice_;
};

}  // namespace

std::unique_ptr<Backend> open_gpus(const std::vector<GpuInfo>& gpus, const Tuning& tuning) {
  return std::make_unique<CudaBackend>(gpus, tuning);
}

}  // namespace treering::gpu
