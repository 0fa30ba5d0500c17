#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/schema.h"
#include "data/parsed_chunk.h"

namespace treering {

// Distinct words in their canonical order: by value if all are integers, and else by bytes.
Categories sort_categories(std::vector<std::string> words);

// The types in which to read data for a schema: each feature's, then the label's.
std::vector<ColumnType> column_types(const Schema& schema);

// Turns a chunk's own numbering of words into the schema's codes. Unknown words become missing.
class Encoder {
 public:
  explicit Encoder(const Schema& schema);

  void encode(ParsedChunk& chunk) const;

 private:
  struct Codes {
    std::unordered_map<std::string, float> by_name;
    std::unordered_map<double, float> by_value;  // for a number in another spelling
    bool integers = false;

    float find(const std::string& word) const;
  };

  void add(const Categories& categories);

  std::vector<Codes> columns_;  // each feature's, then the label's
};

}  // namespace treering
