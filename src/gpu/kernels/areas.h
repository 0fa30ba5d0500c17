#pragma once

// auc and aucpr over all rows of a set: a sort, a prefix sum of weights, and a sum over the ties.

#include "gpu/kernels/ordering.h"

namespace treering::gpu {

// The rows of one output's curve.
struct CurveRows {
  Predictions predictions;  // of that output alone
  Labels labels;
  std::uint32_t output = 0;
  bool classes = false;  // see `label_for_curve`
  double weight_scale = 1;
};

// In the result, `sort.keys` are the rows' sorted `descending_key`s, and `sums` their ClassWeights.
OrderSpace trace_curve(cudaStream_t stream, const CurveRows& rows, OrderSpace space);

// `area` must start as zeros.
void measure_area(cudaStream_t stream, Metric metric, std::uint32_t rows, const OrderSpace& curve,
                  Area* area);

}  // namespace treering::gpu
