#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/schema.h"
#include "dataset/categories/unknown_categories.h"
#include "formats/cells/category_index.h"
#include "formats/cells/missing_words.h"
#include "formats/parsed_chunk.h"

namespace treering {

// Turns a chunk's own numbering of words into the codes of a schema, which must outlive it. Threads
// may share it.
class Encoder {
 public:
  explicit Encoder(const Schema& schema);

  // Unknown words become missing.
  void encode(ParsedChunk& chunk) const;
  // The same for the labels alone.
  void encode_labels(ParsedChunk& chunk) const;

  // Counts the words that match no category. The chunk must not have been encoded yet.
  UnknownCategories find_unknown(const ParsedChunk& chunk) const;

 private:
  struct Column {
    std::unique_ptr<CategoryIndex> index;  // null if the column has no named categories
    MissingWordCodes missing_words;
  };

  static void encode_column(const Column& column, ParsedChunk::Column& parsed, CategoryType type,
                            std::size_t rows, std::span<float> values, std::size_t stride);

  std::vector<Column> features_;
  Column label_;
};

}  // namespace treering
