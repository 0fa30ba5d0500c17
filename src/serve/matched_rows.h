#pragma once

#include <functional>
#include <string>

#include "dataset/tables/table.h"
#include "model/model.h"

namespace treering {

// A table's rows, converted to a model's feature order and category codes for prediction.
struct MatchedRows {
  Dataset data;
  std::string warning;  // reports categories that the model does not know, if any
};

// Throws InputError if a column's categories have another type than the model's.
MatchedRows match_rows(const Table& table, const Model& model, Naming naming);

// Returns a predicate for whether any tree splits on a feature. The model must outlive it.
std::function<bool(std::size_t feature)> splits_on(const Model& model);

}  // namespace treering
