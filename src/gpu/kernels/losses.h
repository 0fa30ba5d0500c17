#pragma once

// Links, and the metrics that are sums over rows.

#include "base/fixed_point.h"
#include "gpu/kernels/check.h"
#include "learn/metrics/losses.h"

namespace treering::gpu {

// Values that kernels put through a link as they read them, which saves a pass over memory.
struct Predictions {
  Scores<const float> values;
  LinkFunction link = LinkFunction::kIdentity;  // one that `can_fuse`

  // The other links need all outputs of a row.
  static constexpr bool can_fuse(LinkFunction link) {
    return link != LinkFunction::kSoftmax && link != LinkFunction::kSort;
  }

  constexpr Predictions of(std::size_t output) const {
    return {{values.output(output), values.rows}, link};
  }

  constexpr float at(std::size_t output, std::size_t row) const {
    float value = values.output(output)[row];
    const Scores<float> one{&value, 1};
    // With a constant link, each call is only that link's arithmetic.
    if (link == LinkFunction::kSigmoid) transform(LinkFunction::kSigmoid, one.view(), one);
    if (link == LinkFunction::kExp) transform(LinkFunction::kExp, one.view(), one);
    if (link == LinkFunction::kStep) transform(LinkFunction::kStep, one.view(), one);
    return value;
  }
};

void apply_link(cudaStream_t stream, LinkFunction link, Scores<const float> margins,
                Scores<float> out);

// Adds to each of the metric's sums. A metric over classes needs the link to have been applied.
void add_losses(cudaStream_t stream, RowMetric metric, const Loss& loss, Predictions predictions,
                Labels labels, ExactSum::Limbs* sums);

}  // namespace treering::gpu
