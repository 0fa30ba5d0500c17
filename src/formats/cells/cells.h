#pragma once

// What the text of one cell means.

#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "formats/cells/decimals.h"

namespace treering {

// Reads a number off the front of [at, end). Returns where it stops, or null if there is none.
const char* scan_any_number(const char* at, const char* end, double& value, char point);

// The same, with a fast path for ordinary decimals.
[[gnu::always_inline]] inline const char* scan_number(const char* at, const char* end,
                                                      double& value, char point = '.') {
  const char* const stop = scan_decimal(at, end, value, point);
  return stop != nullptr ? stop : scan_any_number(at, end, value, point);
}

inline std::optional<double> to_number(std::string_view text, char point = '.') {
  double value = 0;
  const char* const end = std::to_address(text.end());
  if (text.empty() || scan_number(std::to_address(text.begin()), end, value, point) != end)
    return {};
  return value;
}

// Text is parsed as a double and then narrowed, as in NumPy. Adding 0 turns -0 into +0.
inline float narrow(double value) { return static_cast<float>(value) + 0.0F; }

// How a table writes its values.
struct Spelling {
  char point = '.';
  char thousands = '\0';             // NUL if there is no thousands separator
  std::vector<std::string> missing;  // more words for a missing value, besides NA and the like

  auto fields() { return std::tie(point, thousands, missing); }
};

enum class CellKind : std::uint8_t {
  kEmpty,        // or a word that always means missing: "NA"
  kNumber,       // finite as a float32
  kDate,         // or a time, as ISO 8601 writes it
  kGap,          // missing among numbers, but a category among words: "?"
  kOtherNumber,  // in a spelling that is not read: "1,234", "$5", "inf"
  kOtherDate,    // likewise: "3/9/24"
  kWord,
};

// Sets `value` for a number or a date.
CellKind classify(std::string_view cell, float& value, const Spelling& spelling = {});

// Whether it is some spelling of a number or a date.
bool is_quantity(CellKind kind);

// Whether it can only be a name or a category: no number, date, gap, true or false.
bool is_word(std::string_view cell);

// Whether `mark` could be what separates its thousands: "1,234", "-12,345,678.9".
bool has_thousands(std::string_view cell, char mark);

// A pair of words for no and yes.
enum class TruthWords : std::uint8_t { kTrueFalse, kYesNo, kTF, kYN };

struct Truth {
  TruthWords words;
  bool value;
};

std::optional<Truth> to_truth(std::string_view cell);

}  // namespace treering
