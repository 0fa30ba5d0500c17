#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/arrow/column.h"

namespace treering {

// Numbers the distinct values of a column's arrays by their text, in the order of their first use.
class WordCodes {
 public:
  // Writes each row's code, or NaN for a null. Entries of a dictionary that no row uses get none.
  // It is faster if told that the column is a later slice of the array that it read last.
  void read(const ArrowColumn& column, float* out, bool is_same_array = false);

  float code_of(std::string_view word);

  const std::deque<std::string>& words() const { return words_; }

 private:
  float code_in(const ArrowColumn& column, std::size_t row);

  std::deque<std::string> words_;
  std::unordered_map<std::string_view, float> codes_;  // the keys refer to `words_`
  std::string scratch_;
  std::vector<std::int64_t> indices_;
  // The codes of the entries of the last dictionary, which are negative until they are looked up.
  std::vector<float> by_entry_;
};

// The entries of a dictionary column that are not null, in their order.
std::vector<std::string> dictionary_words(const ArrowColumn& column);

}  // namespace treering
