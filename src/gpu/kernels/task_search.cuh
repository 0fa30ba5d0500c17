#pragma once

// What the kernels that search for splits have in common.

#include "gpu/kernels/common.cuh"
#include "gpu/kernels/search.h"
#include "learn/tree/column_search.h"

namespace treering::gpu {

struct Better {
  __device__ Candidate operator()(const Candidate& a, const Candidate& b) const {
    return b.beats(a) ? b : a;
  }
};

// One column of one task's histograms.
class TaskColumn {
 public:
  __device__ TaskColumn(const Search& search, std::uint32_t task, std::uint32_t index)
      : search_(search),
        task_(search.tasks.data[task]),
        index_(index),
        column_(search.layout.columns[index]),
        built_(search.built + std::size_t{task} * search.layout.slots + column_.first_slot) {}

  __device__ const Column& column() const { return column_; }
  __device__ const TreeRules& rules() const { return search_.tasks.rules[task_.tree]; }

  __device__ GradientSum* kept(std::uint32_t side) const {
    return search_.histograms + std::size_t{task_.nodes[side].histogram} * search_.layout.slots +
           column_.first_slot;
  }

  // Works out both nodes' sums for every `stride`-th bin from `first`, and calls
  // `take(bin, first node's, second node's)`. The built histogram is left cleared. Loads go ahead
  // in groups, since this is what wide data spends its time on.
  template <std::uint32_t kGroup, class Take>
  __device__ void subtract(std::uint32_t first, std::uint32_t stride, bool keep, Take take) const {
    const bool has_two = task_.has_two();
    const bool second_is_summed = task_.summed == 1;
    GradientSum* const firsts = kept(0);
    GradientSum* const seconds = kept(1);
    for (; first < column_.bins; first += kGroup * stride) {
      GradientSum built[kGroup];
      GradientSum parent[kGroup];
#pragma unroll
      for (std::uint32_t i = 0; i < kGroup; ++i) {
        const std::uint32_t bin = first + i * stride;
        if (bin < column_.bins) built[i] = built_[bin];
        if (bin < column_.bins && has_two) parent[i] = seconds[bin];
      }
#pragma unroll
      for (std::uint32_t i = 0; i < kGroup; ++i) {
        const std::uint32_t bin = first + i * stride;
        if (bin >= column_.bins) break;
        const GradientSum own = second_is_summed ? parent[i] - built[i] : built[i];
        if (built[i] != GradientSum{}) built_[bin] = {};
        if (keep) firsts[bin] = own;
        if (keep && has_two && own != GradientSum{}) seconds[bin] = parent[i] - own;
        take(bin, own, parent[i] - own);
      }
    }
  }

  __device__ void subtract(std::uint32_t first, std::uint32_t stride) const {
    subtract<2>(first, stride, true, [](std::uint32_t, GradientSum, GradientSum) {});
  }

  __device__ bool is_allowed(std::uint32_t side) const {
    const SearchNode& node = task_.nodes[side];
    return node.wanted && index_ >= search_.first_column && index_ < search_.end_column &&
           (node.mask == SearchNode::kAllColumns || search_.masks[node.mask + index_] != 0);
  }

  __device__ SplitRule rule_for(std::uint32_t side) const {
    return rules().node.split.within(task_.nodes[side].state.limits,
                                     search_.layout.direction(index_));
  }

  // Calls `visit(offers)`, and returns the best that it found. `rule` is from `rule_for`; it takes
  // fewer registers if it is in shared memory.
  template <class Visit>
  __device__ Candidate search(std::uint32_t side, const SplitRule& rule, Visit visit) const {
    const GradientSum total = task_.nodes[side].state.total;
    // Whatever scores below the unsplit node is of no use.
    Candidate best{.score = rule.score(total)};
    visit(ColumnSearch{column_, kept(side), total, rule, best});
    return best;
  }

 private:
  const Search& search_;
  const Task& task_;
  std::uint32_t index_;
  Column column_;
  GradientSum* built_;
};

__device__ inline Candidate& candidate_of(const Search& search, std::uint32_t task,
                                          std::uint32_t side, std::uint32_t index) {
  return search.candidates[(2 * std::size_t{task} + side) * search.columns.candidates() + index];
}

// Fills the candidates and the lists of the runs, with a block of kThreads for each task and
// column.
using SearchKernel = void (*)(Search);
SearchKernel category_kernel();

}  // namespace treering::gpu
