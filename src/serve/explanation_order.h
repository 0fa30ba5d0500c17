#pragma once

// Contributions and interactions are computed for a model's features, and returned for the caller's
// columns, which were matched to those by name.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "dataset/tables/table.h"
#include "model/model.h"
#include "serve/host/prediction.h"

namespace treering {

// It changes nothing for other kinds of prediction.
class ExplanationOrder {
 public:
  // A column of the table that the model does not have gets zeros.
  ExplanationOrder(const Model& model, PredictionKind kind, const Table& table, Naming naming);

  // For a file with this header. Its other columns, such as the label, are not features.
  ExplanationOrder(const Model& model, PredictionKind kind, std::vector<std::string> header);

  // The values in a row of the result, where the model gives `computed`.
  std::size_t width(std::size_t computed) const;

  // `values` has room for the result, and starts with the model's values for as many rows.
  void rearrange(std::span<float> values) const;

 private:
  // Of one row and output, where there are so many features or columns.
  std::size_t block_size(std::size_t features) const;

  bool interactions_;
  std::size_t columns_ = 0;
  std::vector<std::uint32_t> places_;  // the column of each feature; empty if nothing moves
};

}  // namespace treering
