#pragma once

// Gives the columns of a frame the form that a table reads: numbers, seconds or category codes.
// Numbers without nulls stay where they are, if a table can read their type in place.

#include <span>

#include "dataset/tables/arrow_stream.h"
#include "dataset/views.h"
#include "formats/cells/category_value.h"
#include "formats/cells/large_numbers.h"

namespace treering {

// Shorter chunks are joined, since each adds overhead to every pass over a table.
inline constexpr std::size_t kShortestMeanChunk = 1024;

struct FeatureColumn {
  struct Chunk {
    StridedColumn values;  // a row's `width` values lie side by side
    std::size_t rows = 0;
  };

  // It is kNull for a column without values, unless that is one of numbers or a dictionary.
  ValueKind kind = ValueKind::kNull;
  std::size_t width = 1;  // the length of a vector
  std::vector<Chunk> chunks;
  std::shared_ptr<const void> storage;

  // Text and dictionaries are categorical. Names that nobody declared are in byte order.
  bool is_categorical = false;
  bool is_dictionary = false;
  std::vector<std::string> categories;
  CategoryType type = CategoryType::kText;
  bool is_declared = false;
  bool lists_differ = false;  // its chunks declare different categories
};

// Refuses bytes of a fixed length, a nested column that is not a vector of numbers, and vectors of
// several lengths. With 0 `threads`, all cores convert.
std::vector<FeatureColumn> convert_columns(std::span<const ChunkedColumn* const> columns,
                                           std::size_t threads);

// Adds the column's large whole numbers, or for vectors those at `position`, as `feature`'s.
void add_large_numbers(const ChunkedColumn& column, std::size_t position, std::uint32_t feature,
                       LargeNumbers& numbers);

}  // namespace treering
