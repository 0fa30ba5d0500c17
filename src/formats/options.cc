#include "formats/options.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>

#include "base/phrase.h"
#include "base/text.h"
#include "io/decoders.h"

namespace treering {
namespace {

[[noreturn]] void refuse_value(std::string_view name, const std::string& value,
                               const std::string& expected) {
  throw OptionError(
      phrase("{} is {}, but must be {}", Option{std::string(name)}, quote(value), expected));
}

std::optional<char> to_character(const std::string& value) {
  static const std::map<std::string, char> kNamed = {
      {"tab", '\t'}, {"\\t", '\t'},  {"space", ' '},  {"comma", ','}, {"semicolon", ';'},
      {"bar", '|'},  {"point", '.'}, {"\\001", '\1'}, {"\\x01", '\1'}};
  if (const auto named = kNamed.find(lower_case(value)); named != kNamed.end())
    return named->second;
  return value.size() == 1 ? std::optional(value[0]) : std::nullopt;
}

char to_one_of(std::string_view allowed, std::string_view name, const std::string& value) {
  const std::optional<char> mark = to_character(value);
  if (mark && allowed.find(*mark) != std::string_view::npos) return *mark;
  std::vector<std::string> marks;
  for (const char c : allowed) marks.emplace_back(1, c);
  refuse_value(name, value, "one of " + quote_list(marks));
}

char to_separator(const std::string& value) {
  using namespace std::string_view_literals;
  const std::optional<char> mark = to_character(value);
  // Any of these could be part of a number.
  if (mark && static_cast<unsigned char>(*mark) < 0x80 && std::isalnum(*mark) == 0 &&
      "\"\r\n\0.+-"sv.find(*mark) == std::string_view::npos) {
    return *mark;
  }
  refuse_value("delimiter", value, "one plain character, tab or space");
}

Quoting to_quoting(const std::string& value) {
  static const std::map<std::string, Quoting> kNamed = {
      {"double", Quoting::kDouble},       {"\"", Quoting::kDouble},
      {"single", Quoting::kSingle},       {"'", Quoting::kSingle},
      {"backslash", Quoting::kBackslash}, {"none", Quoting::kNone}};
  if (const auto named = kNamed.find(lower_case(value)); named != kNamed.end())
    return named->second;
  refuse_value("quote", value, "double, single, backslash or none");
}

}  // namespace

void DataOptions::set(std::string_view name, const std::string& value) {
  if (name == "delimiter") {
    separator = to_separator(value);
  } else if (name == "quote") {
    quoting = to_quoting(value);
  } else if (name == "decimal") {
    point = to_one_of(".,", name, value);
  } else if (name == "thousands") {
    thousands = to_one_of(",. '_", name, value);
  } else if (name == "missing") {
    std::ranges::move(split_fields(value), std::back_inserter(missing_words));
  } else if (name == "encoding") {
    check_file_encoding(value);
    encoding = value;
  } else if (name == "skip-lines") {
    skip_lines = parse_as<std::uint32_t>(value);
    if (!skip_lines) refuse_value(name, value, "a whole number from 0");
  } else if (name == "header-lines") {
    constexpr std::uint32_t kMost = 7;  // sniffing reads at least eight lines
    header_lines = parse_as<std::uint32_t>(value).value_or(0);
    if (header_lines == 0 || header_lines > kMost)
      refuse_value(name, value, fmt::format("from 1 to {}", kMost));
    if (!header) header = true;
  } else {
    refuse("there is no option {}", quote(name));
  }
  if (point && point == thousands)
    throw OptionError(
        phrase("{} and {} must be different marks", Option{"decimal"}, Option{"thousands"}));
}

std::vector<Setting> shared_settings(const DataOptions& options) {
  const auto text = [](const auto& value) { return value ? fmt::format("{}", *value) : "unset"; };
  return {{"header", text(options.header)},
          {"label", options.default_label == DefaultLabel::kNone ? "none" : text(options.label)},
          {"weight", text(options.weight)},
          {"group", text(options.group)},
          {"base-margin", text(options.base_margin)},
          {"ignore", fmt::format("{}", fmt::join(options.ignore, ","))},
          {"categorical", fmt::format("{}", fmt::join(options.categorical, ","))},
          {"delimiter", text(options.separator)},
          {"quote", options.quoting ? std::to_string(static_cast<int>(*options.quoting)) : "unset"},
          {"decimal", text(options.point)},
          {"thousands", text(options.thousands)},
          {"missing", fmt::format("{}", fmt::join(options.missing_words, ","))},
          {"encoding", text(options.encoding)},
          {"skip-lines", text(options.skip_lines)},
          {"header-lines", std::to_string(options.header_lines)},
          {"missing number", text(options.missing)},
          {"indexing-mode", std::to_string(options.first_index)}};
}

}  // namespace treering
