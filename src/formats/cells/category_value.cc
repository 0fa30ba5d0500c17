#include "formats/cells/category_value.h"

#include <fmt/format.h>

#include <cmath>

#include "base/text.h"
#include "formats/cells/cells.h"
#include "formats/cells/dates.h"

namespace treering {
namespace {

std::optional<double> to_number_with_either_mark(std::string_view name) {
  if (const auto number = to_number(name)) return number;
  return has_thousands(name, ',') ? std::nullopt : to_number(name, ',');
}

// The digits of a time's fraction that are finer than microseconds.
std::string_view nanoseconds_of(std::string_view time) {
  constexpr std::size_t kDigitsKept = 6;
  const std::size_t point = time.find_first_of(".,");
  if (point == std::string_view::npos) return {};
  std::string_view digits = time.substr(point + 1);
  digits = digits.substr(0, digits.find_first_not_of("0123456789"));
  digits = digits.substr(0, digits.find_last_not_of('0') + 1);
  return digits.size() > kDigitsKept ? digits.substr(kDigitsKept) : std::string_view();
}

}  // namespace

std::string_view without_padding(std::string_view text) {
  constexpr std::string_view kNoBreak = "\u00A0";
  text = trim(text);
  while (text.starts_with(kNoBreak)) text = trim(text.substr(kNoBreak.size()));
  while (text.ends_with(kNoBreak)) text = trim(text.substr(0, text.size() - kNoBreak.size()));
  return text;
}

std::optional<std::int64_t> to_integer(std::string_view name) {
  if (const std::size_t last = name.find_last_not_of('0');
      last != std::string_view::npos && name[last] == '.') {
    name = name.substr(0, last);
  }
  const auto integer = parse_as<std::int64_t>(name);
  return integer && std::to_string(*integer) == name ? integer : std::nullopt;
}

CategoryValue category_value(std::string_view name) {
  name = without_padding(name);
  if (const auto number = to_number_with_either_mark(name); number && !std::isnan(*number)) {
    if (std::abs(*number) < 0x1p53) return {CategoryValue::kNumber, *number + 0.0};
    // Different integers of this size may have the same double.
    const auto integer = to_integer(name);
    return {CategoryValue::kNumber, *number,
            integer ? std::to_string(*integer) : std::string(name)};
  }
  if (const auto truth = to_truth(name); truth && truth->words == TruthWords::kTrueFalse)
    return {CategoryValue::kNumber, truth->value ? 1.0 : 0.0};
  if (const auto seconds = iso_seconds(name))
    return {CategoryValue::kTime, *seconds, std::string(nanoseconds_of(name))};
  return {CategoryValue::kWord, 0, std::string(name)};
}

bool is_plainly_spelt(std::string_view name) {
  name = without_padding(name);
  const auto number = to_number_with_either_mark(name);
  return !number || std::isnan(*number) || to_integer(name) || fmt::format("{}", *number) == name;
}

}  // namespace treering
