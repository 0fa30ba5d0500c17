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

// Normalises the value of monotone_constraints or interaction_constraints to JSON. Returns "" if it
// constrains nothing, and throws InputError if it is malformed.
std::string canonical_constraints(std::string_view name, std::string_view value);

// Replaces the positions in the constraints with the names of those `columns`, if there are any.
// Positions count the caller's columns, and when training continues from a model, those may be in
// another order than its features. A position beyond the columns stays, for Constraints to refuse.
Params with_named_constraints(Params params, std::span<const std::string> columns);

// The monotone and interaction constraints, translated from features to columns.
class Constraints {
 public:
  // Throws InputError if a constraint names a feature that the data does not have.
  Constraints(const Params& params, const Schema& schema, const BinLayout& layout);

  // Returns 1 for a column with which predictions must rise, -1 if they must fall, and else 0. It
  // is empty without monotone constraints.
  std::span<const std::int8_t> directions() const { return directions_; }

  bool limits_interactions() const { return !groups_.empty(); }

  // Returns the columns of each interaction group, in ascending order.
  std::span<const std::vector<std::uint32_t>> groups() const { return groups_; }

  // Sets `allowed` to the columns that a node may split on, given the columns on its `path` from
  // the root: those of the path and of every group that contains the whole path, if they are
  // `sampled`.
  void allow_after(std::span<const std::uint32_t> path, std::span<const std::uint8_t> sampled,
                   ColumnMask& allowed) const;

 private:
  std::size_t columns_;
  std::vector<std::int8_t> directions_;
  std::vector<std::vector<std::uint32_t>> groups_;
};

}  // namespace treering
