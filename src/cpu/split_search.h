#pragma once

#include <span>
#include <vector>

#include "base/buffer.h"
#include "base/threads.h"
#include "cpu/kernels.h"
#include "learn/device.h"

namespace treering {

// Finds the best splits of one batch, a range of columns at a time and in any order.
class SplitSearch {
 public:
  struct Setup {
    const BinLayout& layout;
    const SplitRule& rule;
    const Kernels& kernels;
    std::span<const std::int8_t> directions;
    std::span<const std::uint32_t> categorical;  // the categorical columns, ascending
    std::span<Buffer<GradientSum>> histograms;
  };

  SplitSearch(const Setup& setup, std::span<const HistogramTask> batch, ThreadPool& pool);

  // Derives the sibling's histogram by subtraction within `columns`, and searches both nodes there.
  void search(std::size_t task, Range columns, std::size_t thread);
  // Calls `search` for all tasks, in parallel.
  void search_all(Range columns);

  // Returns the best splits, in the order of `Device::find_splits`.
  std::vector<Split> best();

 private:
  void search_node(const NodeSearch& node, Range columns, Split& best) const;

  const Setup setup_;
  std::span<const HistogramTask> batch_;
  ThreadPool& pool_;
  std::vector<std::vector<Split>> by_thread_;
};

}  // namespace treering
