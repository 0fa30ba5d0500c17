#pragma once

// LambdaMART's gradients. A thread takes one place, whatever the size of its query.

#include "gpu/kernels/query_scores.h"
#include "learn/objectives/query_pairs.h"

namespace treering::gpu {

// One GPU's memory for a ranking objective.
struct PairSpace {
  const float* discounts = nullptr;           // `place_discount`, for the longest query
  const std::uint64_t* first_rows = nullptr;  // each query's, among all workers' rows
  QueryRatio* ideals = nullptr;               // by query; `best` is that of the rule's metric
  std::int64_t* totals = nullptr;             // by query; see QueryPairs::factor
  double* factors = nullptr;                  // by query
  PlacedRow* rows = nullptr;                  // by place
  GradientSum* sums = nullptr;                // by place
};

struct PairRound {
  PairRule rule;
  RandomKey key{0};
  double query_scale = 1;
};

// `rows` are in the order of their margins. Also writes the gradients' largest magnitudes, which
// are infinite if any value is not finite.
void pair_gradients(cudaStream_t stream, const PairRound& round, const OrderedQueries& rows,
                    const float* weights, const PairSpace& space, GradientPair* out,
                    GradientPair* largest);

}  // namespace treering::gpu
