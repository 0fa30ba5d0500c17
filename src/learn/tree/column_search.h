#pragma once

// The splits that one column offers to one node. Every device tries these, in an order of its own.

#include <cstdint>

#include "binning/column.h"
#include "learn/tree/split_rule.h"

namespace treering {

constexpr bool is_one_against_rest(const Column& column, const SplitRule& rule) {
  return column.categorical && (column.bins < rule.max_cat_to_onehot || column.bins == 1);
}

// The most categories in a run.
constexpr std::uint32_t longest_run(const Column& column, const SplitRule& rule) {
  return smaller(rule.max_cat_threshold, column.bins) - 1;
}

struct ColumnSearch {
  const Column& column;
  const GradientSum* bins;
  GradientSum total;
  const SplitRule& rule;
  Candidate& best;

  constexpr GradientSum sum_missing() const {
    if (!column.has_missing) return {};
    GradientSum missing = total;
    for (std::uint32_t bin = 0; bin < column.bins; ++bin) missing = missing - bins[bin];
    return missing;
  }

  // `position` bins go left. `left` is their sum, with that of the missing values if they follow.
  constexpr void try_threshold(std::uint32_t position, GradientSum left, Missing missing) const {
    const bool follow = missing == Missing::kLeft;
    if (position == column.bins && (follow || !column.bounded)) return;
    rule.consider({.left = left,
                   .feature = column.feature,
                   .position = position,
                   .pass = follow ? 1U : 0U,
                   .missing = missing,
                   .from_the_top = follow},
                  total, best);
  }

  // The thresholds on either side of a bin. `before` is the sum of the bins before it.
  constexpr void try_bin(std::uint32_t bin, GradientSum before, GradientSum own,
                         GradientSum missing) const {
    try_threshold(bin + 1, before + own, Missing::kRight);
    if (missing != GradientSum{}) try_threshold(bin, before + missing, Missing::kLeft);
  }

  constexpr void try_all_thresholds(GradientSum missing) const {
    GradientSum before;
    for (std::uint32_t bin = 0; bin < column.bins; before += bins[bin++]) {
      try_bin(bin, before, bins[bin], missing);
    }
  }

  // One category goes right, with or without the missing values.
  constexpr void try_one_against_rest() const {
    const GradientSum missing = sum_missing();
    for (std::uint32_t bin = 0; bin < column.bins; ++bin) {
      const GradientSum rest = total - bins[bin];
      rule.consider(
          {.left = rest, .feature = column.feature, .position = bin, .missing = Missing::kLeft},
          total, best);
      rule.consider({.left = rest - missing, .feature = column.feature, .position = bin, .pass = 1},
                    total, best);
    }
  }

  // The node's categories are ordered by leaf weight and then by code. A run of them goes right:
  // from the low end in pass 0, and from the high end in pass 1. Missing values go left, and with
  // them the categories that the node has not seen. Returns whether the run is the best so far.
  constexpr bool try_run(std::uint32_t pass, std::uint32_t length, GradientSum run) const {
    return rule.consider({.left = total - run,
                          .feature = column.feature,
                          .position = length,
                          .pass = pass,
                          .missing = Missing::kLeft},
                         total, best);
  }
};

}  // namespace treering
