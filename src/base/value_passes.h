#pragma once

// Passes over labels, weights or base margins. Each runs where the values are: on their GPU, or on
// the pool's threads.

#include <span>

#include "base/fixed_point.h"
#include "base/shared_values.h"
#include "base/threads.h"
#include "base/value_summary.h"

namespace treering {

ValueSummary summarise(std::span<const float> values);
ValueSummary summarise(const SharedValues& values, ThreadPool& pool);

ExactSum sum_exactly(const SharedValues& values, ThreadPool& pool);

}  // namespace treering
