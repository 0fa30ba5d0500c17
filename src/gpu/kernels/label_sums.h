#pragma once

// The kernels behind DeviceLabels. Each adds to a result that the caller has cleared.

#include <cstdint>

#include "gpu/kernels/check.h"
#include "learn/objectives/label_sums.h"

namespace treering::gpu {

// The limbs of one ExactSum for each of the terms' sums.
void sum_label_terms(cudaStream_t stream, const LabelTerms& terms, const Labels& labels,
                     std::int64_t* limbs);

void weigh_labels_below(cudaStream_t stream, const std::uint32_t* keys, std::uint32_t count,
                        double scale, const Labels& labels, std::int64_t* sums);

}  // namespace treering::gpu
