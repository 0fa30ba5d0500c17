#pragma once

// The pictures of the report's page, as SVG. Their colours are classes of that page.

#include <span>
#include <string>
#include <string_view>

#include "train/report/run_record.h"

namespace treering {

// Text that stays text, in an element or a quoted attribute.
std::string html_text(std::string_view text);

// Of one metric.
std::string learning_curves(std::span<const Curve* const> curves, const RunRecord& run);

std::string importance_chart(std::span<const FeatureGain> features);

std::string timeline_chart(const RunRecord& run);

}  // namespace treering
