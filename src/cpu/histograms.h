#pragma once

#include <cstdint>
#include <functional>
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
  HistogramBuilder(const BinPages& bins, const BinLayout& layout, const RowPartition& partition,
                   const Kernels& kernels, ThreadPool& pool);

  struct Gradients {
    const GradientPair* pairs = nullptr;
    GradientScale scale;
  };

  struct Batch {
    std::span<const std::uint32_t> nodes;
    std::span<GradientSum* const> histograms;
    Gradients gradients;
    std::span<const std::uint8_t> columns;  // see Device::start_tree
    bool has_peers = false;
  };

  // Adds the rows of one page. A pass calls it for each page in order. On the last, it calls
  // `on_built(node, columns, thread)` as soon as some columns of a node in the batch are complete,
  // while they are still in that thread's cache. Returns the bytes of rows that it read.
  using OnBuilt = std::function<void(std::size_t, Range, std::size_t)>;
  double build(const Batch& batch, std::size_t page, const BinnedMatrix& matrix,
               const OnBuilt& on_built);

  // Returns the sum of the gradients of the root's sampled rows.
  GradientSum sum_root(const Gradients& gradients) const;

 private:
  // Columns whose histograms are built together: one panel, or all sparse columns.
  struct Part {
    const Panel* panel = nullptr;
    Range columns;
    Range slots;
    double cost_per_row = 0;
    double bytes_per_row = 0;
  };

  // One thread's work: a range of one node's rows, for one part.
  struct Task {
    std::size_t node = 0;  // the node's index in the batch
    std::size_t part = 0;
    Range rows;              // indices into the node's rows, counted across the page's blocks
    std::size_t shares = 1;  // how many tasks add to the same slots
    double cost = 0;
  };

  struct Scratch {
    Buffer<GradientSum> shared;   // this task's sums, if other tasks add to the same slots
    Buffer<GradientSum> bundles;  // the bundles' histograms, by lane and code
  };

  void turn_to(std::size_t page, const BinnedMatrix& matrix);
  std::vector<Task> plan(const Batch& batch) const;
  template <class Visit>
  void for_each_tile(const Batch& batch, const Task& task, Visit visit) const;
  // Adds to `sums`, which starts at the part's first slot.
  void add_rows(const Batch& batch, const Task& task, GradientSum* sums, Scratch& scratch) const;
  void unbundle(const Bundle& bundle, const GradientSum* by_code, GradientSum* sums,
                std::size_t first_slot) const;

  const BinPages& bins_;
  const BinLayout& layout_;
  const RowPartition& partition_;
  const Kernels& kernels_;
  ThreadPool& pool_;
  std::vector<Scratch> scratch_;  // by thread

  // The present page.
  const BinnedMatrix* matrix_ = nullptr;
  Range blocks_;
  std::size_t origin_ = 0;
  std::vector<Part> parts_;
};

}  // namespace treering
