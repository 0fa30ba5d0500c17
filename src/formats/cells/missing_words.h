#pragma once

// A word such as NA means missing, unless the model has a category of that name. A file may be read
// before the model is known, so such a cell becomes a NaN whose payload is a hash of the word. That
// is a missing value like any other, until MissingWordCodes turns it into a category's code.

#include <bit>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace treering {

// The NaN for a cell that holds `word`.
float missing_word(std::string_view word);

// Whether a text file's reader takes the name for a missing value among numbers: "NA", "?", "".
bool reads_as_missing(std::string_view name);

// The codes of those categories whose names read as missing.
class MissingWordCodes {
 public:
  MissingWordCodes() = default;
  explicit MissingWordCodes(std::span<const std::string> names);

  bool empty() const { return codes_.empty(); }

  // Returns `nan` unless it stands for one of the categories.
  float operator()(float nan) const {
    for (const auto& [bits, code] : codes_) {
      if (bits == std::bit_cast<std::uint32_t>(nan)) return code;
    }
    return nan;
  }

 private:
  std::vector<std::pair<std::uint32_t, float>> codes_;  // by the bits of a word's NaN
};

}  // namespace treering
