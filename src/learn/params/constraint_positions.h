#pragma once

// Positions in constraints count the caller's columns. When training goes on from a model, those
// may be in another order than its features, so the positions are replaced by the columns' names.

#include <span>
#include <string>

#include "learn/params/params.h"

namespace treering {

// Changes nothing if `columns` is empty. A position beyond them stays, for Constraints to refuse.
Params with_named_constraints(Params params, std::span<const std::string> columns);

}  // namespace treering
