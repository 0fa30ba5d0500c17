#pragma once

#include "gpu/kernels/check.h"
#include "gpu/kernels/growing_trees.h"

namespace treering::gpu {

// The rows of one task's summed node.
struct HistogramJob {
  const std::uint32_t* rows;  // null if they are all rows
  std::uint32_t task;
  std::uint32_t tree;
};

struct HistogramBatch {
  Tasks tasks;
  Scores<const GradientPair> gradients;
  std::uint32_t slots = 0;
  GradientSum* histograms = nullptr;  // the result, task by task; they must hold zeros

  // Scratch: a job for each task that has rows, and the running totals of their rows.
  HistogramJob* jobs = nullptr;
  std::uint32_t* starts = nullptr;
  std::uint32_t* job_count = nullptr;
};

// The shared memory that a block needs for one panel.
constexpr std::size_t shared_bytes_for(const Panels& panels) {
  return std::size_t{panels.codes} * panels.width * sizeof(GradientSum);
}

// Lets the kernels have all the shared memory of the current device.
void prepare_histograms(const Panels& panels);
void prepare_sparse_histograms();

// Lists the batch's jobs. With `by_rows`, each task sums the sibling that has fewer rows on this
// GPU, which suits only a GPU that trains alone.
void plan_histograms(cudaStream_t stream, const NodeRows& rows, const HistogramBatch& batch,
                     bool by_rows);

void sum_panels(cudaStream_t stream, GpuSize gpu, const Panels& panels, const NodeRows& rows,
                const HistogramBatch& batch);
void sum_sparse(cudaStream_t stream, GpuSize gpu, const SparseBins& bins, const NodeRows& rows,
                const HistogramBatch& batch);

}  // namespace treering::gpu
