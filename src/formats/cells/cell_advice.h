#pragma once

// What the user is told about a wrong feature, label, weight or category code. All parsers share
// these messages, and the checks of an interval's bounds.

#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/phrase.h"
#include "base/reading.h"
#include "base/schema.h"
#include "base/text.h"
#include "formats/cells/cells.h"
#include "formats/label_rule.h"

namespace treering {

// Returns a "next:" line that names the options under which the cell is a number, if there are any.
Phrase advice_on(std::string_view cell, const Spelling& spelling);

// For a cell in a numeric feature that is no number or, if `among_dates`, no date.
Phrase wrong_feature(std::string_view cell, bool among_dates, const Spelling& spelling);

// For a date, a time or a plain number in a feature that holds another of the three.
std::string wrong_time(std::string_view cell, TimeKind given, TimeKind wanted);

// Returns nothing if the rule refuses the cell. An empty cell is an infinite bound.
inline std::optional<float> to_upper_bound(std::string_view cell, const LabelRule& rule,
                                           const Spelling& spelling = {}) {
  constexpr float kOpen = std::numeric_limits<float>::infinity();
  float value = 0;
  const CellKind kind = classify(cell, value, spelling);
  if (kind == CellKind::kEmpty || value == kOpen) return kOpen;
  if (kind == CellKind::kNumber && rule.accepts(value)) return value;
  return std::nullopt;
}

inline std::string wrong_label(std::string_view cell, const LabelRule& rule) {
  return fmt::format("the label is {}, but must be {}", quote(cell), rule.description);
}

inline std::string wrong_weight(std::string_view cell) {
  return fmt::format("the weight is {}, but must be a finite number, 0 or more", quote(cell));
}

inline std::string wrong_class(std::string_view cell, std::span<const std::string> classes) {
  return fmt::format("the label {} is none of the training data's: {}", quote(cell),
                     quote_list(classes));
}

inline std::string wrong_margin(std::string_view cell) {
  return fmt::format("the base margin is {}, but must be a finite number", quote(cell));
}

inline bool is_reversed(std::span<const float> labels, const LabelRule& rule) {
  return rule.interval && labels.size() == 2 && labels[0] > labels[1];
}

inline std::string reversed_interval(std::span<const float> labels) {
  return fmt::format(
      "the lower bound, {}, is above the upper one, {}\n  next: correct them, or give the lower "
      "bound first",
      labels[0], labels[1]);
}

inline std::string wrong_code(std::string_view cell) {
  return fmt::format(
      "{} is not a category's code\n  next: the model has no names for these categories, so give "
      "whole numbers from 0 to {}",
      quote(cell), kMaxBins - 1);
}

}  // namespace treering
