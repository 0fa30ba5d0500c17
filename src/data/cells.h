#pragma once

// The smallest parts of text data: fields and numbers.

#include <fast_float/fast_float.h>

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace treering {

// Reads a number off the front of [at, end). Returns where it stops, or null if there is none.
inline const char* scan_number(const char* at, const char* end, double& value) {
  if (end - at > 1 && at[0] == '+' && at[1] != '-') ++at;
  const auto result = fast_float::from_chars(at, end, value);
  return result.ec == std::errc::invalid_argument ? nullptr : result.ptr;
}

inline std::optional<double> to_number(std::string_view text) {
  double value = 0;
  const char* const end = std::to_address(text.end());
  if (text.empty() || scan_number(std::to_address(text.begin()), end, value) != end) return {};
  return value;
}

// By way of double, as NumPy does it, and with one zero.
inline float narrow(double value) { return static_cast<float>(value) + 0.0F; }

enum class CellKind : std::uint8_t {
  kEmpty,      // or a word that always means missing: "NA"
  kNumber,     // finite as a float32
  kGap,        // missing among numbers, but a category among words: "?"
  kLookalike,  // a number in a spelling that is not read: "1,5", "inf"
  kWord,
};

// Sets `value` for a number.
CellKind classify(std::string_view cell, float& value);

// Takes the fields of one line of a table, without quotes and the spaces around them.
class FieldReader {
 public:
  FieldReader(std::string_view line, char separator)
      : at_(std::to_address(line.begin())), end_(at_ + line.size()), separator_(separator) {}

  bool has_next() const { return at_ != nullptr; }

  // Nothing if its quotes are unbalanced. The text is valid until the next call.
  std::optional<std::string_view> next();

  // The quick way through the usual field: takes it only if it is a plain finite number.
  bool next_number(float& value) {
    double wide = 0;
    const char* const stop = scan_number(at_, end_, wide);
    if (stop == nullptr || (stop != end_ && *stop != separator_)) return false;
    value = narrow(wide);
    if (!std::isfinite(value)) return false;
    step_over(stop);
    return true;
  }

 private:
  void step_over(const char* separator) { at_ = separator == end_ ? nullptr : separator + 1; }
  void skip_spaces();

  const char* at_;
  const char* end_;
  char separator_;
  std::string unquoted_;
};

// As far as the line can be read.
std::vector<std::string> split_fields(std::string_view line, char separator);

}  // namespace treering
