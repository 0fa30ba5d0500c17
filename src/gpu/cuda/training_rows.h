#pragma once

#include <cstddef>
#include <vector>

#include "gpu/backend.h"
#include "gpu/cuda/memory.h"
#include "gpu/cuda/raw_shard.h"
#include "gpu/kernels/gradients.h"
#include "gpu/kernels/histograms.h"
#include "gpu/kernels/partition.h"
#include "gpu/kernels/sampling.h"
#include "gpu/kernels/trees.h"

namespace treering::gpu {

// One GPU's share of the training rows: their bins, gradients and nodes. Functions only queue work,
// take device memory, and return where in device memory the result will be.
class TrainingRows {
 public:
  // Plans its memory. `load` follows when that is allocated.
  TrainingRows(const DeviceSetup& setup, RawShard& raw, const Stream& stream, DeviceMemory& memory,
               ThreadPool& pool, const Tuning& tuning);
  void load(Uploader& uploader);

  const Layout& layout() const { return layout_; }

  GradientPair* start_round(const Loss& loss, Scores<const float> predictions, Labels labels);
  Scores<GradientPair> gradients() const { return gradients_; }
  GradientSum* sum_root(const RowSample& sample, const GradientScale* scales) const;

  // `nodes` is the size of the tree, children included.
  void move_rows(Moves moves, std::size_t nodes);
  GradientSum* build(const NodeRows* nodes, std::uint32_t count, std::uint32_t output,
                     GradientScale scale) const;
  void add_tree(const BinnedNode* nodes, const std::uint32_t* categories, float* margins) const;

 private:
  // What is needed only until the rows are binned.
  struct Loading {
    RawShard& raw;
    std::vector<std::uint64_t> starts;
    std::vector<std::uint32_t> column_of_feature;
    std::vector<std::uint32_t> first_local;
    std::vector<std::uint64_t> first_global;
  };

  void plan_bins(const DeviceSetup& setup, Range range, ThreadPool& pool, const Tuning& tuning);
  void plan_sampling(const Dataset& data, Range range);

  Stream stream_;
  DeviceMemory& memory_;

  std::unique_ptr<Loading> loading_;

  Layout layout_;
  BinnedRows bins_;
  HistogramPlan plan_;
  GradientSum* histograms_ = nullptr;

  Scores<GradientPair> gradients_;
  GradientPair* largest_ = nullptr;
  GradientSum* totals_ = nullptr;

  RowLists lists_;
  std::size_t node_room_;
  std::uint32_t* starts_ = nullptr;
  RowPlaces places_;
  std::byte* sampling_scratch_ = nullptr;
  std::size_t sampling_bytes_ = 0;
};

}  // namespace treering::gpu
