#include "formats/cells/cell_advice.h"

#include <fmt/format.h>

#include <array>
#include <vector>

#include "base/text.h"
#include "formats/cells/dates.h"

namespace treering {
namespace {

// Each that would do, such as "--thousands ',' for 1234 or --decimal ',' for 1.234".
std::string options_that_read(std::string_view cell, const Spelling& spelling) {
  std::vector<std::string> options;
  float value = 0;
  for (const char mark : {',', '.', ' ', '\'', '_'}) {
    Spelling other{.point = spelling.point, .thousands = mark};
    if (other.point == mark) other.point = mark == '.' ? ',' : '.';
    if (classify(cell, value, {other.point}) == CellKind::kNumber) continue;
    if (classify(cell, value, other) != CellKind::kNumber) continue;
    options.push_back(fmt::format("--thousands \"{}\" to read it as {}", mark, value));
  }
  const char point = spelling.point == '.' ? ',' : '.';
  if (classify(cell, value, {point}) == CellKind::kNumber)
    options.push_back(fmt::format("--decimal \"{}\" to read it as {}", point, value));
  return fmt::format("{}", fmt::join(options, ", or "));
}

}  // namespace

std::string advice_on(std::string_view cell, const Spelling& spelling) {
  float unused = 0;
  if (classify(cell, unused, spelling) != CellKind::kOtherNumber) return "";
  const std::string options = options_that_read(cell, spelling);
  return options.empty() ? "" : "\n  next: add " + options;
}

std::string wrong_feature(std::string_view cell, bool among_dates, const Spelling& spelling) {
  constexpr std::string_view kOtherwise = "train with the column in --categorical or --ignore";
  float unused = 0;
  const CellKind kind = classify(cell, unused, spelling);
  if (kind == CellKind::kOtherDate || among_dates) {
    return fmt::format(
        "{} is not an ISO date or time of the usual form{}\n  next: write it as in 2024-03-09, "
        "2024-03-09 14:05 or 14:05; or {}",
        quote(cell),
        among_dates ? ", as the rest of the column is" : ", though it looks like a date",
        kOtherwise);
  }
  if (kind == CellKind::kOtherNumber) {
    const std::string advice = advice_on(cell, spelling);
    return fmt::format(
        "{} is not a finite number of the form 1234{}5{}; or {}", quote(cell), spelling.point,
        advice.empty() ? "\n  next: correct it, or name it with --missing" : advice, kOtherwise);
  }
  return fmt::format(
      "{} is not a finite number\n  next: correct it, or name it with --missing; if the column is "
      "not numbers, {}",
      quote(cell), kOtherwise);
}

std::string wrong_time(std::string_view cell, TimeKind given, TimeKind wanted) {
  constexpr std::array<std::string_view, 3> kOne = {"a plain number", "a date", "a time of day"};
  constexpr std::array<std::string_view, 3> kForms = {
      "as a number, in the unit of the training data", "as in 2024-03-09 or 2024-03-09 14:05",
      "as in 14:05 or 14:05:09"};
  return fmt::format("{} is {}, but the feature holds {}\n  next: write it {}", quote(cell),
                     kOne.at(static_cast<std::size_t>(given)), describe(wanted),
                     kForms.at(static_cast<std::size_t>(wanted)));
}

}  // namespace treering
