#pragma once

#include "gpu/kernels/binning.h"
#include "learn/gradients.h"

namespace treering::gpu {

// How one kernel is launched. Each block sums one group of slots over a share of the batch's rows.
struct HistogramLaunch {
  std::uint32_t groups = 0;
  std::uint32_t shares = 0;
  std::uint32_t shared_bytes = 0;
  // With fewer rows of a node, a block adds straight to global memory.
  std::uint32_t rows_for_shared = UINT32_MAX;
};

struct HistogramPlan {
  HistogramLaunch dense;
  bool parts_apart = false;  // gradients and hessians have blocks of their own, to halve the memory

  HistogramLaunch sparse;
  std::uint32_t first_sparse_slot = 0;
  std::uint32_t slots_in_group = 0;
  std::uint32_t lanes_for_row = 1;
};

struct HistogramShape {
  std::uint32_t panels = 0;
  std::uint32_t slots_in_dense_column = 0;  // at most
  std::uint32_t first_sparse_slot = 0;
  std::uint32_t sparse_slots = 0;
  double entries_in_row = 0;  // on average
};

// For the current device, which it prepares for launches with that much shared memory.
HistogramPlan plan_histograms(const HistogramShape& shape, std::uint32_t multiprocessors,
                              std::uint32_t shared_bytes);

struct HistogramBatch {
  const NodeRows* nodes = nullptr;
  std::uint32_t count = 0;
  std::uint32_t* starts = nullptr;  // scratch for `count` + 1
  const GradientPair* gradients = nullptr;
  GradientScale scale;
  GradientSum* histograms = nullptr;  // the result: one after another
};

void build_histograms(cudaStream_t stream, const HistogramPlan& plan, const Layout& layout,
                      const BinnedRows& rows, const RowLists& lists, const HistogramBatch& batch);

}  // namespace treering::gpu
