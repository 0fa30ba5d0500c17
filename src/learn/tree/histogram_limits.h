#pragma once

// Limits on how many histograms training builds at once, and how many it keeps for subtraction. The
// limits do not affect the model, but all ranks must use the same ones to form the same batches.
//
// A device is allocated once, for the limits of its own budget. In each generation the ranks agree
// on the smallest budget among them, and grow trees within its limits. So the agreed limits never
// exceed what any device was allocated for, whoever has joined or left.

#include <cstddef>
#include <cstdint>

namespace treering {

class Group;
struct BinLayout;
struct Params;

// The memory that one device can spare for histograms.
struct HistogramBudget {
  std::size_t batch_bytes = std::size_t{256} << 20;  // for the histograms of one batch
  std::size_t kept_bytes = std::size_t{512} << 20;   // for parents kept for subtraction
  // True if a batch's latency costs more than building some unneeded histograms, as on a GPU.
  bool gains_from_speculation = false;
};

// Upper bounds for any tree of a training. No count depends on `gains_from_speculation`, since a
// rank that joins later may turn that on after a device has been allocated.
struct HistogramLimits {
  std::size_t batch = 0;  // tasks in a batch
  std::size_t held = 0;   // histograms in use at once
  std::size_t kept = 0;   // histograms that are kept from one batch to a later one
  // The most nodes in a growing tree, including speculative ones. A replayed tree can have more, if
  // it was grown before max_depth or max_leaves was lowered.
  std::size_t nodes = 0;
  bool gains_from_speculation = false;
};

// Speculation splits a tree into at most this many times max_leaves leaves.
inline constexpr std::size_t kMaxSpeculationFactor = 3;

// Collective. Returns the smallest budget of any rank, with speculation on if any rank gains from
// it. `own` must be the budget that this rank's device was, or will be, allocated for.
HistogramBudget agree_on_budget(Group& group, const HistogramBudget& own);

// Returns how many histograms fit in `bytes`, clamped to between 1 and max_cached_hist_node.
std::size_t histograms_within(std::size_t bytes, const Params& params, const BinLayout& layout);

// `rows` counts the rows of all workers. A smaller budget never gives a larger limit.
HistogramLimits histogram_limits(const Params& params, const BinLayout& layout, std::uint64_t rows,
                                 const HistogramBudget& budget);

}  // namespace treering
