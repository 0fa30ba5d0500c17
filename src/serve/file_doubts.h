#pragma once

// A model does not record the dialect of its training files, since equal rows must give equal
// bytes. But two options change numbers without leaving a trace in the text: a point as the
// thousands separator, and libsvm indices that start at 1. Where a file is ambiguous, the reader
// assumes the usual meaning, and these checks use the trees to detect that it guessed wrong.

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "dataset/tables/table.h"
#include "model/model.h"

namespace treering {

// The ambiguities that neither a file's text nor its options resolve.
struct FileDoubts {
  std::vector<std::uint32_t> points;  // the features with numbers such as 1.200, ascending
  bool first_index = false;           // whether libsvm's indices may count from 1
};

// Throws InputError if the trees show that the table was misread.
void check_doubts(const FileDoubts& doubts, const Table& table, const Model& model, Naming naming);

// Refuses numbers such as 1.200 for a feature that was trained on whole numbers in the thousands.
void check_doubtful_points(const Model& model, const std::vector<std::uint32_t>& features,
                           std::string_view data);

// For libsvm rows that lack the index 0, and whose highest index is `width` - 1. Refuses them if
// they fit the model only when counted from 1.
void check_first_index(const Model& model, std::size_t width, std::string_view data);

}  // namespace treering
