#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/schema.h"
#include "data/parsed_chunk.h"

namespace treering {

// Distinct words in their canonical order: by value if all are integers, and else by bytes.
Categories sort_categories(std::vector<std::string> words);

// Finds the codes of categories by their names. `categories` must outlive it.
class CategoryIndex {
 public:
  explicit CategoryIndex(const Categories& categories);

  // Missing if there is no such category. Unless it is one itself, "7.0" is taken for "7".
  float code_of(std::string_view name) const;

 private:
  std::unordered_map<std::string_view, float> codes_;
};

// Keeps the codes of `categories`, and gives the next ones to the words that it lacks, in order.
void append_categories(Categories& categories, std::vector<std::string> words);

// As CategoryIndex, for words from a file: a number may be in another spelling.
class WordCodes {
 public:
  explicit WordCodes(const Categories& categories);

  float find(const std::string& word) const;

 private:
  std::unordered_map<std::string, float> by_name_;
  std::unordered_map<double, float> by_value_;
  bool integers_;
};

// Turns a chunk's own numbering of words into the schema's codes. Unknown words become missing.
class Encoder {
 public:
  explicit Encoder(const Schema& schema);

  void encode(ParsedChunk& chunk) const;

 private:
  std::vector<WordCodes> columns_;  // each feature's, then the label's
};

}  // namespace treering
