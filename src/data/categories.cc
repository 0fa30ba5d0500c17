#include "data/categories.h"

#include <algorithm>

#include "base/text.h"
#include "data/cells.h"

namespace treering {
namespace {

// Takes "7.0" too: pandas writes that in any integer column with a gap. "007" stays text.
std::optional<std::int64_t> to_integer(std::string_view word) {
  if (const std::size_t last = word.find_last_not_of('0');
      last != std::string_view::npos && word[last] == '.') {
    word = word.substr(0, last);
  }
  const auto integer = parse_as<std::int64_t>(word);
  return integer && std::to_string(*integer) == word ? integer : std::nullopt;
}

std::optional<double> to_number_with_either_mark(std::string_view word) {
  if (const auto number = to_number(word)) return number;
  return has_thousands(word, ',') ? std::nullopt : to_number(word, ',');
}

template <class T>
void sort_distinct(std::vector<T>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace

Categories sort_categories(std::vector<std::string> words) {
  std::vector<std::int64_t> integers;
  for (const std::string& word : words) {
    if (const auto integer = to_integer(word)) integers.push_back(*integer);
  }
  if (integers.empty() || integers.size() < words.size()) {
    sort_distinct(words);
    return {std::move(words), false};
  }
  sort_distinct(integers);
  Categories categories{.integers = true};
  for (const std::int64_t integer : integers) categories.names.push_back(std::to_string(integer));
  return categories;
}

CategoryIndex::CategoryIndex(const Categories& categories) {
  codes_.reserve(categories.names.size());
  for (std::size_t code = 0; code < categories.names.size(); ++code) {
    codes_.emplace(categories.names[code], static_cast<float>(code));
  }
}

float CategoryIndex::code_of(std::string_view name) const {
  if (const auto found = codes_.find(name); found != codes_.end()) return found->second;
  const auto integer = to_integer(name);
  const auto found = integer ? codes_.find(std::to_string(integer.value())) : codes_.end();
  return found == codes_.end() ? kMissing : found->second;
}

void append_categories(Categories& categories, std::vector<std::string> words) {
  const CategoryIndex index(categories);
  std::erase_if(words, [&](const std::string& word) { return !std::isnan(index.code_of(word)); });
  if (words.empty()) return;
  const Categories added = sort_categories(std::move(words));
  categories.integers = added.integers && (categories.integers || categories.names.empty());
  categories.names.insert(categories.names.end(), added.names.begin(), added.names.end());
}

WordCodes::WordCodes(const Categories& categories) : integers_(categories.integers) {
  for (const std::string& name : categories.names) {
    const auto code = static_cast<float>(by_name_.size());
    by_name_.emplace(name, code);
    // Beyond 2^53, different integers would look alike.
    if (const auto value = to_number_with_either_mark(name); value && std::abs(*value) < 0x1p53)
      by_value_.emplace(*value, code);
  }
}

float WordCodes::find(const std::string& word) const {
  const auto integer = integers_ ? to_integer(word) : std::nullopt;
  const auto named = by_name_.find(integer ? std::to_string(*integer) : word);
  if (named != by_name_.end()) return named->second;
  const auto value = to_number_with_either_mark(word);
  const auto same = value ? by_value_.find(*value) : by_value_.end();
  return same == by_value_.end() ? kMissing : same->second;
}

Encoder::Encoder(const Schema& schema) {
  for (const FeatureInfo& feature : schema.info) columns_.emplace_back(feature.categories);
  columns_.emplace_back(Categories{.names = schema.classes});
}

void Encoder::encode(ParsedChunk& chunk) const {
  for (std::size_t column = 0; column < chunk.columns.size(); ++column) {
    if (chunk.columns[column].words.empty()) continue;
    const bool is_label = column == chunk.width;
    const WordCodes& codes = is_label ? columns_.back() : columns_[column];
    std::vector<float> recoded;
    for (const std::string& word : std::exchange(chunk.columns[column].words, {})) {
      recoded.push_back(codes.find(word));
    }
    for (std::size_t row = 0; row < chunk.count; ++row) {
      float& value = is_label ? chunk.labels[row] : chunk.values[row * chunk.width + column];
      if (!std::isnan(value)) value = recoded[static_cast<std::size_t>(value)];
    }
  }
}

}  // namespace treering
