#pragma once

#include <optional>
#include <string_view>

#include "base/reading.h"

namespace treering {

// Parses 2024-03-09 or 2024-03, optionally followed by "T" or a space and a time such as 14:05,
// 14:05:09.25, 14:05Z or 14:05+01:00. Returns the seconds since 1970, in UTC unless the cell has an
// offset. For a time alone, returns the seconds since midnight.
std::optional<double> iso_seconds(std::string_view cell);

// For a cell that `iso_seconds` reads.
inline TimeKind kind_of_iso_time(std::string_view cell) {
  return cell.substr(0, 3).find(':') == std::string_view::npos ? TimeKind::kDate : TimeKind::kClock;
}

// What a column of that kind has, for a message: "dates".
std::string_view describe(TimeKind kind);

// Whether people would take it for a date or a time: 3/9/24, 09.03.2024, 9 Mar 2024, 2:05 PM.
bool looks_like_date(std::string_view cell);

}  // namespace treering
