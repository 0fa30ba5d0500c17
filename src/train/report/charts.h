#pragma once

// Draws the report's charts as inline SVG. Their colours come from CSS classes in page.cc.

#include <span>
#include <string>
#include <string_view>

#include "train/report/run_record.h"

namespace treering {

// Escapes text for use in an HTML element or a quoted attribute.
std::string html_text(std::string_view text);

// Draws the curves, which must all be of the same metric, in one chart.
std::string learning_curves(std::span<const Curve* const> curves, const RunRecord& run);

std::string importance_chart(std::span<const FeatureGain> features);

std::string timeline_chart(const RunRecord& run);

}  // namespace treering
