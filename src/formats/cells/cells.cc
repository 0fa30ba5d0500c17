#include "formats/cells/cells.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"
#include "formats/cells/dates.h"

namespace treering {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::size_t kNone = std::string_view::npos;

bool is_one_of(std::string_view cell, std::span<const std::string_view> words) {
  return std::ranges::find(words, cell) != words.end();
}

// Of the lower-case `word`.
bool is_any_case(std::string_view cell, std::string_view word) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return std::ranges::equal(cell, word, {}, lower);
}

bool is_missing(std::string_view cell, const Spelling& spelling) {
  static constexpr std::array<std::string_view, 14> kWords = {"",     "NA",   "N/A",  "n/a", "#N/A",
                                                              "#NA",  "<NA>", "NaN",  "nan", "NaT",
                                                              "NULL", "null", "Null", "\\N"};
  if (is_one_of(cell, kWords)) return true;
  return std::ranges::any_of(spelling.missing, [&](const std::string& word) {
    if (word == cell) return true;
    const std::optional<double> number = to_number(word);
    return number && number == to_number(cell, spelling.point);
  });
}

bool is_gap(std::string_view cell) {
  static constexpr std::array<std::string_view, 19> kWords = {
      "?",      "-",       "--",      ".",        "–",       "—",       "none",
      "na",     "n.a.",    "n/a",     "nil",      "null",    "missing", "(null)",
      "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan", "#n/a n/a"};
  return std::ranges::any_of(kWords, [&](auto word) { return is_any_case(cell, word); });
}

// Typesetters group digits with other spaces and apostrophes than the plain ones.
std::string with_plain_marks(std::string_view cell) {
  std::string text(cell);
  for (const std::string_view space : {"\u00A0", "\u202F", "\u2009"}) {
    for (std::size_t at = 0; (at = text.find(space, at)) != kNone;)
      text.replace(at, space.size(), " ");
  }
  constexpr std::string_view kApostrophe = "’";
  for (std::size_t at = 0; (at = text.find(kApostrophe, at)) != kNone;)
    text.replace(at, kApostrophe.size(), "'");
  return text;
}

constexpr std::size_t kLongestFormattedNumber = 64;

std::optional<double> to_grouped_number(std::string_view cell, const Spelling& spelling) {
  if (spelling.thousands == '\0' || cell.size() > kLongestFormattedNumber) return std::nullopt;
  std::string text = with_plain_marks(cell);
  if (!has_thousands(text, spelling.thousands)) return std::nullopt;
  std::erase(text, spelling.thousands);
  return to_number(text, spelling.point);
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
}

std::string_view without_currency(std::string_view cell) {
  static constexpr std::array<std::string_view, 30> kNames = {
      "R$",  "US$", "A$",  "C$",  "kr.", "kr",  "zł",  "Kč",  "Ft",  "Fr.",
      "₩",   "₽",   "₺",   "円",  "元",  "USD", "EUR", "GBP", "CHF", "JPY",
      "CNY", "INR", "CAD", "AUD", "BRL", "MXN", "SEK", "NOK", "DKK", "PLN"};
  if (cell.find_first_of(" .,$") == kNone && is_ascii(cell)) return cell;  // a code: "20Ft"
  for (const std::string_view name : kNames) {
    if (cell.starts_with(name)) return trim(cell.substr(name.size()));
    if (cell.ends_with(name)) return trim(cell.substr(0, cell.size() - name.size()));
  }
  return cell;
}

// A spreadsheet's formula that failed.
bool is_error_value(std::string_view cell) {
  static constexpr std::array<std::string_view, 8> kWords = {
      "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"};
  return is_one_of(cell, kWords);
}

// Fortran's "1.5D+00"
bool has_double_exponent(std::string_view cell) {
  const std::size_t mark = cell.find_first_of("Dd");
  return mark != kNone && cell.find('.') < mark && to_number(cell.substr(0, mark)) &&
         cell.find_first_of("+-", mark) == mark + 1 && to_number(cell.substr(mark + 1));
}

// "1,5", "1,234.5", "1 234", "$12.50", "45 %", "'7'", and the negatives of ledgers and typesetters:
// "(3.5)", "3.5-", "−3.5"
bool is_formatted_number(std::string_view cell) {
  cell = without_currency(cell);
  if (cell.starts_with("np.")) cell.remove_prefix(std::min(cell.find('('), cell.size()));
  for (const std::string_view mark :
       {"=", "\"", "'", "(", ")", "-", "−", "$", "€", "£", "¥", "₹", "%", "-"}) {
    if (cell.starts_with(mark)) cell = trim(cell.substr(mark.size()));
    if (cell.ends_with(mark)) cell = trim(cell.substr(0, cell.size() - mark.size()));
  }
  if (to_number(cell) || to_number(cell, ',') || has_double_exponent(cell)) return true;
  if (cell.find_first_not_of("0123456789,.") == kNone && cell.find(',') != kNone) return true;
  return std::ranges::any_of(std::string_view(". '_"),
                             [&](char mark) { return has_thousands(cell, mark); });
}

}  // namespace

const char* scan_any_number(const char* at, const char* end, double& value, char point) {
  if (end - at > 1 && at[0] == '+' && at[1] != '-') ++at;
  const auto result = fast_float::from_chars_advanced(
      at, end, value, fast_float::parse_options(fast_float::chars_format::general, point));
  return result.ec == std::errc::invalid_argument ? nullptr : result.ptr;
}

CellKind classify(std::string_view cell, float& value, const Spelling& spelling) {
  if (is_missing(cell, spelling)) return CellKind::kEmpty;
  std::optional<double> number = to_number(cell, spelling.point);
  if (!number) number = to_grouped_number(cell, spelling);
  if (number) {
    value = narrow(*number);
    if (std::isnan(value)) return CellKind::kGap;
    return std::isfinite(value) ? CellKind::kNumber : CellKind::kOtherNumber;
  }
  if (is_gap(cell)) return CellKind::kGap;
  if (const std::optional<double> seconds = iso_seconds(cell)) {
    value = narrow(*seconds);
    return CellKind::kDate;
  }
  if (is_error_value(cell)) return CellKind::kOtherNumber;
  if (cell.size() > kLongestFormattedNumber || cell.find_first_of(kDigits) == kNone)
    return CellKind::kWord;
  const std::string text = with_plain_marks(cell);
  if (is_formatted_number(text)) return CellKind::kOtherNumber;
  return looks_like_date(text) ? CellKind::kOtherDate : CellKind::kWord;
}

bool is_quantity(CellKind kind) {
  return kind != CellKind::kEmpty && kind != CellKind::kGap && kind != CellKind::kWord;
}

bool is_word(std::string_view cell) {
  float unused = 0;
  const std::optional<Truth> truth = to_truth(cell);
  return classify(cell, unused) == CellKind::kWord &&
         (!truth || truth->words != TruthWords::kTrueFalse);
}

bool has_thousands(std::string_view cell, char mark) {
  const auto take_digits = [&] {
    const std::size_t count = std::min(cell.find_first_not_of(kDigits), cell.size());
    cell.remove_prefix(count);
    return count;
  };
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  if (cell.starts_with('0')) return false;
  const std::size_t leading = take_digits();
  if (leading == 0 || leading > 3 || !cell.starts_with(mark)) return false;
  while (cell.starts_with(mark)) {
    cell.remove_prefix(1);
    if (take_digits() != 3) return false;
  }
  if (cell.starts_with('.') || cell.starts_with(',')) cell.remove_prefix(1);
  take_digits();
  return cell.empty();
}

std::optional<Truth> to_truth(std::string_view cell) {
  static constexpr std::array<std::string_view, 8> kWords = {"false", "true", "no", "yes",
                                                             "f",     "t",    "n",  "y"};
  for (std::size_t i = 0; i < kWords.size(); ++i) {
    if (is_any_case(cell, kWords[i])) return Truth{static_cast<TruthWords>(i / 2), i % 2 == 1};
  }
  return std::nullopt;
}

}  // namespace treering
