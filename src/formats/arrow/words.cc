#include "formats/arrow/words.h"

#include "base/rows.h"

namespace treering {

float WordCodes::code_of(std::string_view word) {
  if (const auto known = codes_.find(word); known != codes_.end()) return known->second;
  const auto code = static_cast<float>(words_.size());
  codes_.emplace(words_.emplace_back(word), code);
  return code;
}

float WordCodes::code_in(const ArrowColumn& column, std::size_t row) {
  if (column.is_null(row)) return kMissing;
  const std::optional<std::string_view> word = column.text(row, scratch_);
  return word ? code_of(*word) : kMissing;
}

void WordCodes::read(const ArrowColumn& column, float* out, bool is_same_array) {
  // A table by entry pays only if the dictionary is not far longer than the array.
  constexpr std::size_t kMostEntriesPerRow = 64;
  const std::size_t rows = column.size();
  if (!is_same_array) {
    const std::size_t entries = column.is_dictionary() ? column.dictionary().size() : 0;
    by_entry_.assign(entries <= kMostEntriesPerRow * rows ? entries : 0, -1);
  }
  if (by_entry_.empty()) {
    for (std::size_t row = 0; row < rows; ++row) out[row] = code_in(column, row);
    return;
  }
  const ArrowColumn entries = column.dictionary();
  indices_.resize(rows);
  column.read_indices(indices_.data());
  for (std::size_t row = 0; row < rows; ++row) {
    if (column.is_null(row)) {
      out[row] = kMissing;
      continue;
    }
    const auto entry = static_cast<std::size_t>(indices_[row]);
    float& code = by_entry_.at(entry);
    if (code < 0) code = code_in(entries, entry);
    out[row] = code;
  }
}

std::vector<std::string> dictionary_words(const ArrowColumn& column) {
  const ArrowColumn entries = column.dictionary();
  std::vector<std::string> words;
  std::string scratch;
  for (std::size_t entry = 0; entry < entries.size(); ++entry) {
    if (entries.is_null(entry)) continue;
    if (const auto word = entries.text(entry, scratch)) words.emplace_back(*word);
  }
  return words;
}

}  // namespace treering
