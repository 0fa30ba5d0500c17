#include "dataset/files/encoder.h"

#include <algorithm>
#include <cmath>

namespace treering {
namespace {

CategoryType type_of(const ParsedChunk& chunk, std::size_t feature) {
  const auto found = chunk.typed.find(static_cast<std::uint32_t>(feature));
  return found == chunk.typed.end() ? CategoryType::kUntyped : found->second.type;
}

}  // namespace

Encoder::Encoder(const Schema& schema)
    : features_(schema.info.size()), label_{std::make_unique<CategoryIndex>(schema.classes)} {
  for (std::size_t i = 0; i < features_.size(); ++i) {
    const Categories& categories = schema.info[i].categories;
    if (categories.names.empty()) continue;
    features_[i] = {std::make_unique<CategoryIndex>(categories),
                    MissingWordCodes(categories.names)};
  }
}

void Encoder::encode_column(const Column& column, ParsedChunk::Column& parsed, CategoryType type,
                            std::size_t rows, std::span<float> values, std::size_t stride) {
  if (parsed.words.empty() && column.missing_words.empty()) return;
  const std::vector<float> codes = column.index ? column.index->codes_of(parsed.words, type)
                                                : std::vector<float>(parsed.words.size(), kMissing);
  parsed.words = {};
  for (std::size_t row = 0; row < rows; ++row) {
    float& value = values[row * stride];
    value =
        std::isnan(value) ? column.missing_words(value) : codes[static_cast<std::size_t>(value)];
  }
}

void Encoder::encode(ParsedChunk& chunk) const {
  if (!chunk.offsets.empty() || chunk.count == 0) return;  // libsvm has no words
  for (std::size_t i = 0; i < std::min(features_.size(), chunk.width); ++i)
    encode_column(features_[i], chunk.columns[i], type_of(chunk, i), chunk.count,
                  std::span(chunk.values).subspan(i), chunk.width);
  encode_labels(chunk);
}

void Encoder::encode_labels(ParsedChunk& chunk) const {
  if (chunk.offsets.empty() && chunk.count > 0)
    encode_column(label_, chunk.columns.back(), CategoryType::kUntyped, chunk.count, chunk.labels,
                  1);
}

UnknownCategories Encoder::find_unknown(const ParsedChunk& chunk) const {
  UnknownCategories unknown;
  for (std::size_t i = 0; chunk.offsets.empty() && i < std::min(features_.size(), chunk.width);
       ++i) {
    const std::vector<std::string>& words = chunk.columns[i].words;
    if (!features_[i].index) continue;
    const std::vector<float> codes = features_[i].index->codes_of(words, type_of(chunk, i));
    const auto is_unknown = [](float code) { return std::isnan(code); };
    if (!std::ranges::all_of(codes, is_unknown)) unknown.add_match(i);
    if (std::ranges::none_of(codes, is_unknown)) continue;
    std::vector<std::uint64_t> rows(words.size());
    for (std::size_t row = 0; row < chunk.count; ++row) {
      const float value = chunk.values[row * chunk.width + i];
      if (!std::isnan(value)) ++rows[static_cast<std::size_t>(value)];
    }
    for (std::size_t word = 0; word < words.size(); ++word) {
      if (!is_unknown(codes[word])) continue;
      unknown.add(i, words[word], features_[i].index->mismatch(words[word], type_of(chunk, i)),
                  rows[word]);
    }
  }
  return unknown;
}

}  // namespace treering
