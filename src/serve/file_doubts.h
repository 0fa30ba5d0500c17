#pragma once

// A model does not keep the dialect of its training files, since equal rows must give equal bytes.
// Two options change numbers without a trace in the text: a point that separates thousands, and
// libsvm indices that count from 1. Where a file leaves these open, the reader takes the usual
// meaning, and the trees show whether the model was trained with the other.

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "dataset/tables/table.h"
#include "model/model.h"

namespace treering {

// What neither the text of a table's file nor its options have settled.
struct FileDoubts {
  std::vector<std::uint32_t> points;  // the features with numbers such as 1.200, ascending
  bool first_index = false;           // whether libsvm's indices may count from 1
};

// Refuses a table that was plainly misread for this model.
void check_doubts(const FileDoubts& doubts, const Table& table, const Model& model, Naming naming);

// Refuses numbers such as 1.200 for a feature that was trained on whole numbers in the thousands.
void check_doubtful_points(const Model& model, const std::vector<std::uint32_t>& features,
                           std::string_view data);

// For libsvm rows that lack the index 0, and whose highest index is `width` - 1. Refuses them if
// they fit the model only when counted from 1.
void check_first_index(const Model& model, std::size_t width, std::string_view data);

}  // namespace treering
