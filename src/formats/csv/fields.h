#pragma once

// Splits a table's text into rows and fields.

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "formats/cells/cells.h"

namespace treering {

inline constexpr std::size_t kMaxColumns = 1U << 22;

enum class Quoting : std::uint8_t {
  kDouble,     // "a ""b"""
  kSingle,     // 'a ''b'''
  kBackslash,  // "a \"b\""
  kNone,
};

// The most bytes in a field that has line breaks. This bounds how far back a reader must look for
// an open quote.
inline constexpr std::size_t kMaxMultilineFieldBytes = 1U << 20;

struct Syntax {
  char separator = ',';
  Quoting quoting = Quoting::kDouble;
  bool aligned = false;  // the separator is a space, and any run of spaces and tabs counts as one

  char quote() const { return quoting == Quoting::kSingle ? '\'' : '"'; }
  bool is_padding(char c) const { return (c == ' ' || c == '\t') && (aligned || c != separator); }
  bool separates(char c) const { return c == separator || (aligned && c == '\t'); }

  auto fields() { return std::tie(separator, quoting, aligned); }
};

struct RowEnd {
  enum Kind : std::uint8_t { kFound, kNeedsMore, kMalformed };

  Kind kind = kFound;
  std::size_t at = 0;  // the offset of the line feed, if it was found
};

// Finds the end of the first row in `text`. With `in_quotes`, `text` starts inside a quoted field.
RowEnd find_row_end(std::string_view text, const Syntax& syntax, bool in_quotes = false);

// Takes the fields of one row, without quotes and the spaces around them.
class FieldReader {
 public:
  FieldReader(std::string_view row, const Syntax& syntax)
      : at_(std::to_address(row.begin())), end_(at_ + row.size()), syntax_(syntax) {}

  bool has_next() const { return at_ != nullptr; }

  // Returns the next field, or nothing if its quotes are unbalanced. The text is valid until the
  // next call.
  std::optional<std::string_view> next();

  // These two are about the field that `next` last returned.
  bool was_quoted() const { return was_quoted_; }
  std::string_view with_padding() const { return with_padding_; }

  // The rest of the row, from the next field on. There must be one.
  std::string_view rest() const { return {at_, end_}; }

  // The fast path: consumes the next field only if it is a plain number that is finite as a
  // float32. `point` must not be the separator.
  bool next_number(double& value, char point) {
    const char* const stop = scan_number(at_, end_, value, point);
    if (stop == nullptr || (stop != end_ && *stop != syntax_.separator)) return false;
    if (!std::isfinite(narrow(value))) return false;
    step_over(stop);
    return true;
  }

 private:
  void step_over(const char* separator) {
    at_ = separator;
    if (syntax_.aligned) skip_padding();
    at_ = at_ == end_ ? nullptr : at_ + (syntax_.aligned ? 0 : 1);
  }
  void skip_padding() {
    while (at_ != end_ && syntax_.is_padding(*at_)) ++at_;
  }
  std::string_view unquote(std::string_view inner);

  const char* at_;
  const char* end_;
  Syntax syntax_;
  std::string unquoted_;
  std::string_view with_padding_;
  bool was_quoted_ = false;
};

// Stops at a field with unbalanced quotes, or after kMaxColumns + 1 fields.
std::vector<std::string> split_fields(std::string_view row, const Syntax& syntax = {});

}  // namespace treering
