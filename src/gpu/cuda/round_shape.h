#pragma once

#include <cstddef>
#include <cstdint>

#include "binning/bin_layout.h"
#include "learn/params/params.h"
#include "learn/tree/histogram_limits.h"

namespace treering::gpu {

// The room that the device's grower needs. It follows from values that all workers share.
struct RoundShape {
  // The most pinned memory for finished trees on their way to the host.
  static constexpr std::size_t kMostTreeBytes = std::size_t{64} << 20;

  std::uint32_t trees = 0;  // that grow together; 0 if the host must grow them

  // The most that one tree has.
  std::uint32_t levels = 0;  // that are searched
  std::uint32_t leaves = 0;
  std::uint32_t histograms = 0;
  std::size_t categories = 0;

  std::uint32_t nodes() const { return 2 * leaves - 1; }
  std::uint32_t tasks(std::uint32_t level) const;
  std::uint32_t most_tasks() const { return trees == 0 ? 0 : trees * tasks(levels - 1); }
  std::size_t tree_bytes() const;
};

// Trees grow on the device if they grow depth-wise, to a limited depth, and if the histograms of a
// whole level fit the budget. `rows` are those of all workers. A smaller budget changes only the
// number of trees, and never raises it.
RoundShape fit_round(const Params& params, const BinLayout& layout, std::size_t outputs,
                     std::uint64_t rows, const HistogramBudget& budget);

}  // namespace treering::gpu
