#pragma once

// SHAP values are computed in the order of the model's features. This reorders them for the
// caller's columns, which were matched to those features by name.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "dataset/tables/table.h"
#include "model/model.h"
#include "serve/host/prediction.h"

namespace treering {

// For other kinds of prediction, this class changes nothing.
class ExplanationOrder {
 public:
  // A column of the table that the model does not have gets zeros.
  ExplanationOrder(const Model& model, PredictionKind kind, const Table& table, Naming naming);

  // Orders for a file with this header. Its other columns, such as the label, are not features.
  ExplanationOrder(const Model& model, PredictionKind kind, std::vector<std::string> header);

  // Returns the number of values in a row of the result, if the model computes `computed` of them.
  std::size_t width(std::size_t computed) const;

  // Reorders in place. `values` has the size of the result, and starts with the model's values.
  void rearrange(std::span<float> values) const;

 private:
  // Returns the number of values for one row and one output, given this many features or columns.
  std::size_t block_size(std::size_t features) const;

  bool interactions_;
  std::size_t columns_ = 0;
  std::vector<std::uint32_t> places_;  // the column of each feature; empty if nothing moves
};

}  // namespace treering
