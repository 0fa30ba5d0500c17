#pragma once

#include <functional>
#include <string>

#include "dataset/tables/table.h"
#include "model/model.h"

namespace treering {

// A table's rows in the columns and codes of a model, for prediction.
struct MatchedRows {
  Dataset data;
  std::string warning;  // counts the categories that the model does not know, if there are any
};

// Refuses a column whose categories are of another type than the model's.
MatchedRows match_rows(const Table& table, const Model& model, Naming naming);

// Tells whether any tree splits on a feature. The model must outlive the result.
std::function<bool(std::size_t feature)> splits_on(const Model& model);

}  // namespace treering
