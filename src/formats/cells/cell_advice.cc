#include "formats/cells/cell_advice.h"

#include <fmt/format.h>

#include <array>

#include "base/text.h"
#include "formats/cells/dates.h"

namespace treering {
namespace {

// Every option under which the cell would be a number, with the number that it would be.
Phrase options_that_read(std::string_view cell, const Spelling& spelling) {
  Phrase options;
  float value = 0;
  const auto suggest = [&](const char* name, char mark) {
    options += phrase("{}{} to read it as {}", options.empty() ? "" : ", or ",
                      Option{name, std::string(1, mark)}, value);
  };
  for (const char mark : {',', '.', ' ', '\'', '_'}) {
    Spelling other{.point = spelling.point, .thousands = mark};
    if (other.point == mark) other.point = mark == '.' ? ',' : '.';
    if (classify(cell, value, {other.point}) == CellKind::kNumber) continue;
    if (classify(cell, value, other) == CellKind::kNumber) suggest("thousands", mark);
  }
  const char point = spelling.point == '.' ? ',' : '.';
  if (classify(cell, value, {point}) == CellKind::kNumber) suggest("decimal", point);
  return options;
}

}  // namespace

Phrase advice_on(std::string_view cell, const Spelling& spelling) {
  float unused = 0;
  if (classify(cell, unused, spelling) != CellKind::kOtherNumber) return {};
  const Phrase options = options_that_read(cell, spelling);
  return options.empty() ? options : phrase("\n  next: add {}", options);
}

Phrase wrong_feature(std::string_view cell, bool among_dates, const Spelling& spelling) {
  const Phrase otherwise =
      phrase("train with the column in {} or {}", Option{"categorical"}, Option{"ignore"});
  float unused = 0;
  const CellKind kind = classify(cell, unused, spelling);
  if (kind == CellKind::kOtherDate || among_dates) {
    return phrase(
        "{} is not an ISO date or time of the usual form{}\n  next: write it as in 2024-03-09, "
        "2024-03-09 14:05 or 14:05; or {}",
        quote(cell),
        among_dates ? ", as the rest of the column is" : ", though it looks like a date",
        otherwise);
  }
  const Phrase correct_it = phrase("\n  next: correct it, or name it with {}", Option{"missing"});
  if (kind == CellKind::kOtherNumber) {
    const Phrase advice = advice_on(cell, spelling);
    return phrase("{} is not a finite number of the form 1234{}5{}; or {}", quote(cell),
                  spelling.point, advice.empty() ? correct_it : advice, otherwise);
  }
  return phrase("{} is not a finite number{}; if the column is not numbers, {}", quote(cell),
                correct_it, otherwise);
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
