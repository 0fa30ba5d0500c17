#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "binning/bin_layout.h"
#include "learn/params/params.h"
#include "learn/tree/sampling.h"

namespace treering {

// The value of monotone_constraints or interaction_constraints as JSON, or empty if it constrains
// nothing. Refuses one of the wrong shape.
std::string canonical_constraints(std::string_view name, std::string_view value);

// Both kinds of constraint, in terms of columns.
class Constraints {
 public:
  // Refuses features that the data does not have.
  Constraints(const Params& params, const Schema& schema, const BinLayout& layout);

  // For each column: 1 if predictions must rise with it, -1 if they must fall. Empty if all are 0.
  std::span<const std::int8_t> directions() const { return directions_; }

  bool limits_interactions() const { return !groups_.empty(); }

  // The columns of each interaction group, ascending.
  std::span<const std::vector<std::uint32_t>> groups() const { return groups_; }

  // Sets `allowed` to those of `sampled` that may follow the columns on a path from the root: the
  // path's own, and those of each group that has them all.
  void allow_after(std::span<const std::uint32_t> path, std::span<const std::uint8_t> sampled,
                   ColumnMask& allowed) const;

 private:
  std::size_t columns_;
  std::vector<std::int8_t> directions_;
  std::vector<std::vector<std::uint32_t>> groups_;
};

}  // namespace treering
