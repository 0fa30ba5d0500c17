#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace treering {

// The whole of `text` as a number, or nothing.
template <class T>
std::optional<T> parse_as(std::string_view text) {
  T value{};
  const char* const end = text.data() + text.size();
  const auto result = std::from_chars(std::to_address(text.begin()), end, value);
  if (result.ec != std::errc{} || result.ptr != end) return std::nullopt;
  return value;
}

constexpr std::string_view trim(std::string_view text) {
  const auto blank = [](char c) { return c == ' ' || c == '\t' || c == '\r'; };
  while (!text.empty() && blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && blank(text.back())) text.remove_suffix(1);
  return text;
}

std::vector<std::string> split(std::string_view text, char separator);
std::string lower_case(std::string text);
bool is_utf8(std::string_view text);

// Escapes whatever a terminal would act on, except tabs and line ends.
std::string printable(std::string_view text);

// Like `printable`, but for a program's own output, so carriage returns and other encodings pass.
std::string without_escapes(std::string_view text);

// Like `printable`, but also escapes tabs and line ends, so that a name stays within its field.
std::string on_one_line(std::string_view name);

// The known word that is closest to a misspelt one. Empty if none is within two edits.
std::string_view nearest_word(std::string_view word, std::span<const std::string_view> known);

// A user's text as it appears in a message: quoted, printable and short.
std::string quote(std::string_view text);

// 'a', 'b', 'c' and 20 more
std::string quote_list(std::span<const std::string> names);

// "1 row", "20,640 rows"
std::string count_of(std::uint64_t count, std::string_view noun);

// "12 s", "3 min 5 s", "2 h 10 min"
std::string duration_of(double seconds);

// A line for each row, with its cells in columns.
std::string aligned(std::span<const std::vector<std::string>> rows);

}  // namespace treering
