#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "base/threads.h"
#include "cpu/kernels.h"
#include "cpu/partition.h"

namespace treering {

// Builds the histograms of a batch of nodes from this worker's rows.
class HistogramBuilder {
 public:
  HistogramBuilder(const BinnedMatrix& matrix, const BinLayout& layout,
                   const RowPartition& partition, const Kernels& kernels, ThreadPool& pool);

  struct Gradients {
    const GradientPair* pairs = nullptr;
    GradientScale scale;
  };

  void build(std::span<const std::uint32_t> nodes, std::span<GradientSum* const> histograms,
             const Gradients& gradients);

  // The sum over the root's sampled rows.
  GradientSum sum_root(const Gradients& gradients) const;

 private:
  // A panel, or all sparse columns.
  struct Part {
    const Panel* panel = nullptr;
    Range slots;
    double cost_per_row = 0;
  };

  // Some of one node's rows, for one part.
  struct Task {
    std::size_t node = 0;  // in the batch
    std::size_t part = 0;
    Range rows;           // among the node's, block after block
    bool shared = false;  // other tasks add to the same slots
    double cost = 0;
  };

  std::vector<Task> plan(std::span<const std::uint32_t> nodes) const;
  void add_rows(std::uint32_t node, const Task& task, const Gradients& gradients,
                GradientSum* sums) const;

  const BinnedMatrix& matrix_;
  const BinLayout& layout_;
  const RowPartition& partition_;
  const Kernels& kernels_;
  ThreadPool& pool_;
  std::vector<Part> parts_;
  std::vector<Buffer<GradientSum>> scratch_;  // by thread
};

}  // namespace treering
