#pragma once

#include <cmath>
#include <limits>
#include <string>

namespace treering {

// The labels that an objective can learn from. A parser refuses any other, and names its line.
struct LabelRule {
  float lowest = std::numeric_limits<float>::lowest();
  float highest = std::numeric_limits<float>::max();
  bool whole = false;
  bool may_be_text = false;
  std::string description = "a finite number";
  bool several = false;  // there may be several targets
  // The two labels are a lower and an upper bound, which may be infinite. One label serves as both.
  bool interval = false;
  bool optional = false;  // labels that are absent count as 0
  bool queries = false;   // the objective or a metric ranks
  bool binary = false;    // 0 and 1 are two classes

  bool accepts(float label) const {
    return label >= lowest && label <= highest && (!whole || label == std::floor(label));
  }
};

}  // namespace treering
