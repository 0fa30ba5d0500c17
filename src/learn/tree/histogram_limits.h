#pragma once

// How many histograms a training builds at once, and how many it keeps for subtraction. Neither
// changes the model, but all ranks must cut the same batches.
//
// A device is made once, with the limits of its own budget. In every generation the ranks then
// agree on a budget, and grow trees within the limits of that one. The agreed limits never exceed
// any rank's own, whoever has joined or left.

#include <cstddef>
#include <cstdint>

namespace treering {

class Group;
struct BinLayout;
struct Params;

// What one device can spare for histograms.
struct HistogramBudget {
  std::size_t batch_bytes = std::size_t{256} << 20;  // for those that are built at once
  std::size_t kept_bytes = std::size_t{512} << 20;   // for those that are kept for their children
  // True if waiting for a batch costs more than building some histograms in vain, as on a GPU.
  bool gains_from_speculation = false;
};

// The most that any tree of a training needs. No count depends on `gains_from_speculation`, since
// another rank may turn that on after a device has been made.
struct HistogramLimits {
  std::size_t batch = 0;  // tasks in a batch
  std::size_t held = 0;   // histograms in use at once
  std::size_t kept = 0;   // histograms that are kept from one batch to a later one
  // Nodes in a tree that a device is shown while it grows, speculative ones included. A replayed
  // tree can have more, if it was grown before max_depth or max_leaves was lowered.
  std::size_t nodes = 0;
  bool gains_from_speculation = false;
};

// Speculation splits a tree into at most this many times max_leaves leaves.
inline constexpr std::size_t kMaxSpeculationFactor = 3;

// Collective. The fewest bytes of any rank, and speculation if any rank gains from it. `own` must
// be the budget that this rank's device was made with, or will be made with.
HistogramBudget agree_on_budget(Group& group, const HistogramBudget& own);

// How many histograms fit in so many bytes, from 1 to max_cached_hist_node.
std::size_t histograms_within(std::size_t bytes, const Params& params, const BinLayout& layout);

// `rows` are those of all workers. A smaller budget never gives a larger limit.
HistogramLimits histogram_limits(const Params& params, const BinLayout& layout, std::uint64_t rows,
                                 const HistogramBudget& budget = {});

}  // namespace treering
