#pragma once

// Enumerates the candidate splits of one column in one node. Every device tries the same
// candidates. It may do so in any order, since Candidate::beats is a total order.

#include <cstdint>

#include "binning/column.h"
#include "learn/tree/split_rule.h"

namespace treering {

constexpr bool is_one_against_rest(const Column& column, const SplitRule& rule) {
  return column.categorical && (column.bins < rule.max_cat_to_onehot || column.bins == 1);
}

// Returns the most categories that a split may list. A run is a prefix or a suffix of the node's
// sorted categories; see `try_run`.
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

  // Tries sending the first `position` bins left. `left` is their sum, and includes the missing
  // values if those go left too.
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

  // Tries the threshold above `bin` with missing values right, and the one below it with missing
  // values left. `before` is the sum of the lower bins.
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

  // Tries sending each single category right, with and without the missing values.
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

  // Tries sending a run of `length` categories right. The node's categories are sorted by leaf
  // weight and then by code; pass 0 takes a prefix and pass 1 a suffix. Missing values go left, as
  // do categories that do not occur in the node. Returns true if the run is the best split so far.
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
