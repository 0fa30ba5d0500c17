#include "formats/cells/dates.h"

#include <langinfo.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <clocale>
#include <string>

#include "base/system.h"
#include "base/text.h"

namespace treering {
namespace {

namespace chrono = std::chrono;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || static_cast<unsigned char>(c) >= 0x80;
}

template <class Test>
std::string_view take_while(std::string_view& text, Test test) {
  const std::string_view run(text.begin(), std::ranges::find_if_not(text, test));
  text.remove_prefix(run.size());
  return run;
}

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Consumes a number of exactly that many digits. Returns -1 if there is none, or it is too high.
int take_number(std::string_view& text, std::size_t digits, int highest) {
  const std::string_view run = text.substr(0, digits);
  if (run.size() < digits || !std::ranges::all_of(run, is_digit)) return -1;
  text.remove_prefix(digits);
  const int value = parse_as<int>(run).value_or(-1);
  return value <= highest ? value : -1;
}

std::optional<double> zone_seconds(std::string_view text) {
  text = trim(text);
  if (text.empty() || text == "Z" || text == "z" || text == "UTC") return 0;
  const int sign = text[0] == '-' ? -1 : 1;
  if (!take(text, "+") && !take(text, "-")) return std::nullopt;
  const int hours = take_number(text, 2, 23);
  const int minutes = take(text, ":") || !text.empty() ? take_number(text, 2, 59) : 0;
  if (hours < 0 || minutes < 0 || !text.empty()) return std::nullopt;
  return sign * Seconds(chrono::hours(hours) + chrono::minutes(minutes)).count();
}

std::optional<double> take_time(std::string_view& text) {
  const int hours = take_number(text, text.find(':') == 1 ? 1 : 2, 24);
  const int minutes = take(text, ":") ? take_number(text, 2, 59) : -1;
  const bool has_seconds = take(text, ":");
  const int seconds = has_seconds ? take_number(text, 2, 60) : 0;
  if (hours < 0 || minutes < 0 || seconds < 0) return std::nullopt;
  double fraction = 0;
  if (has_seconds && (take(text, ".") || take(text, ","))) {
    const std::string_view digits = take_while(text, is_digit);
    if (digits.empty()) return std::nullopt;
    for (std::size_t i = digits.size(); i-- > 0;) fraction = (fraction + (digits[i] - '0')) / 10;
  }
  const Seconds total = chrono::hours(hours) + chrono::minutes(minutes) + chrono::seconds(seconds) +
                        Seconds(fraction);
  return total <= chrono::days(1) ? std::optional(total.count()) : std::nullopt;
}

// Whether a word is the start of one of the C locale's English names, from `first` to `last`.
bool abbreviates(const std::string& word, nl_item first, nl_item last) {
  static locale_t english = ::newlocale(LC_TIME_MASK, "C", nullptr);
  for (nl_item name = first; word.size() >= 3 && name <= last; ++name) {
    if (::strncasecmp_l(::nl_langinfo_l(name, english), word.c_str(), word.size(), english) == 0)
      return true;
  }
  return false;
}

char shape_of_number(std::string_view digits) {
  const bool has_year =
      digits.starts_with("18") || digits.starts_with("19") || digits.starts_with("20");
  if (digits.size() == 8 && has_year) return 'd';
  if (digits.size() == 4) return has_year ? 'y' : 'x';
  return digits.size() <= 2 ? 'n' : '?';
}

// The result is empty for words that a date can do without, such as the day of the week.
std::string_view shape_of_word(const std::string& word) {
  static constexpr std::array<std::string_view, 5> kFillers = {"st", "nd", "rd", "th", "of"};
  if (abbreviates(word, DAY_1, DAY_7) || std::ranges::count(kFillers, word) > 0) return "";
  if (word == "am" || word == "pm") return "p";
  if (word == "w" || word == "q") return "q";
  if (word == "t") return "t";
  return abbreviates(word, MON_1, MON_12) ? "m" : "w";
}

// Replaces each number and word of the cell with a letter, and keeps its punctuation. Numbers: 'n'
// has one or two digits, 'y' is a likely year, 'x' has four other digits, 'd' is a year and four
// more, '?' is any other. Words: 'm' is a month in English, 'q' marks a week or a quarter, 't' a
// time, 'p' is am or pm, 'w' is any other.
std::string shape_of(std::string_view cell) {
  std::string shape;
  while (!cell.empty()) {
    if (is_digit(cell[0])) {
      shape += shape_of_number(take_while(cell, is_digit));
    } else if (is_letter(cell[0])) {
      shape += shape_of_word(lower_case(std::string(take_while(cell, is_letter))));
    } else {
      const char mark = cell[0];
      cell.remove_prefix(1);
      if (mark != ' ' && mark != ',') shape += mark;
    }
  }
  return shape;
}

}  // namespace

std::optional<double> iso_seconds(std::string_view cell) {
  using namespace std::chrono;
  if (cell.size() < 4 || !is_digit(cell[0])) return std::nullopt;
  if (cell[1] == ':' || cell[2] == ':') {
    const std::optional<double> time = take_time(cell);
    return cell.empty() || cell == "Z" ? time : std::nullopt;
  }
  const int years = take_number(cell, 4, 9999);
  const int months = take(cell, "-") ? take_number(cell, 2, 12) : -1;
  int day_of_month = cell.empty() ? 1 : -1;
  if (take(cell, "-")) day_of_month = take_number(cell, 2, 31);
  if (years < 0 || months < 0 || day_of_month < 0) return std::nullopt;
  const year_month_day date{year(years), month(static_cast<unsigned>(months)),
                            day(static_cast<unsigned>(day_of_month))};
  if (!date.ok()) return std::nullopt;
  const double midnight = Seconds(sys_days(date).time_since_epoch()).count();
  if (cell.empty()) return midnight;
  if (!take(cell, "T") && !take(cell, " ") && !take(cell, "t")) return std::nullopt;
  const std::optional<double> time = take_time(cell);
  const std::optional<double> zone = zone_seconds(cell);
  if (!time || !zone) return std::nullopt;
  return midnight + *time - *zone;
}

std::string_view describe(TimeKind kind) {
  if (kind == TimeKind::kNone) return "plain numbers";
  return kind == TimeKind::kDate ? "dates" : "times of day or durations";
}

bool looks_like_date(std::string_view cell) {
  if (cell.size() < 4) return false;
  // Versions have the shapes of dates with short years, but seldom their length.
  const bool padded = cell.size() >= 8;
  const std::string whole = shape_of(cell);
  std::string_view shape = whole;
  // Whatever follows a time is its seconds and its zone.
  const std::size_t time = shape.find("n:n");
  if (time == 0) {
    return shape.ends_with('p') || shape.starts_with("n:n:n") ||
           (shape == "n:n" && cell[cell.size() - 3] == ':');
  }
  const auto has = [&](std::string_view part) { return cell.find(part) != std::string_view::npos; };
  if (shape.starts_with("ywnw") && (has("月") || has("월"))) return true;
  // ISO's basic form: 20240309T1405
  if (shape.starts_with("dt") && shape.size() > 2) return true;
  if (time != std::string_view::npos) {
    shape = shape.substr(0, time);
    if (shape.ends_with('w') || shape.ends_with('t') || shape.ends_with(':'))
      shape.remove_suffix(1);
    if (shape == "d") return true;
  }
  // A time in any form may follow these.
  static constexpr std::array<std::string_view, 10> kWhole = {
      "n/n/y", "y/n/n", "n.n.y", "y.n.n", "n-n-y", "y-n-n", "y_n_n", "n_n_y", "n-m-n", "n-m-y"};
  const auto starts_it = [&](std::string_view start) {
    return shape.starts_with(start) && shape.find('w') >= shape.size() - 1 &&
           !shape.substr(start.size()).starts_with("-w");
  };
  if (std::ranges::any_of(kWhole, starts_it)) return true;
  static constexpr std::array<std::string_view, 6> kNumeric = {"n/n/n", "n/y",   "y/n",
                                                               "n/n/x", "x-n-n", "x/n/n"};
  if (std::ranges::count(kNumeric, shape) > 0) return true;
  if (shape == "n-y") return cell.size() == 7 && parse_as<int>(cell.substr(0, 2)) <= 12;
  if (shape == "n.n.n" || shape == "n-n-n") return padded;
  std::string parts(shape);
  std::erase_if(parts, [](char c) { return c == '-' || c == '/' || c == '.'; });
  static constexpr std::array<std::string_view, 12> kNamed = {
      "nmy", "nmn", "mny", "mnn", "ymn", "my", "ym", "mn", "nm", "yqn", "yqnn", "qny"};
  return std::ranges::count(kNamed, parts) > 0;
}

}  // namespace treering
