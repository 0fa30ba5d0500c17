#include "base/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

#include "base/encoding.h"

namespace treering {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

std::string escape_controls(std::string_view text, bool strict) {
  constexpr std::size_t kLongestCharacter = 4;
  std::string out;
  std::size_t valid_end = utf8_prefix(text);
  for (std::size_t i = 0; i < text.size(); ++i) {
    // After an invalid byte, validate one character at a time, since more such bytes are likely.
    if (i >= valid_end) valid_end = i + utf8_prefix(text.substr(i, kLongestCharacter));
    const auto byte = static_cast<unsigned char>(text[i]);
    const bool harmless = byte == '\n' || byte == '\t' || (!strict && byte == '\r');
    if (i < valid_end && byte == 0xC2 && static_cast<unsigned char>(text[i + 1]) < 0xA0) {
      // The controls from U+0080 to U+009F take two bytes.
      out += fmt::format("\\xc2\\x{:02x}", static_cast<unsigned char>(text[++i]));
    } else if ((byte < 0x20 && !harmless) || byte == 0x7F ||
               (i == valid_end && (strict || byte < 0xA0))) {
      // Outside UTF-8, the bytes below 0xA0 are controls too.
      out += fmt::format("\\x{:02x}", byte);
    } else {
      out += text[i];
    }
  }
  return out;
}

}  // namespace

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (true) {
    const std::size_t end = text.find(separator);
    parts.emplace_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

bool is_utf8(std::string_view text) { return utf8_prefix(text) == text.size(); }

std::string printable(std::string_view text) { return escape_controls(text, true); }
std::string without_escapes(std::string_view text) { return escape_controls(text, false); }

std::string on_one_line(std::string_view name) {
  std::string out;
  for (const char c : printable(name)) {
    if (c == '\n' || c == '\t') {
      out += c == '\n' ? "\\n" : "\\t";
    } else {
      out += c;
    }
  }
  return out;
}

std::string_view nearest_word(std::string_view word, std::span<const std::string_view> known) {
  constexpr std::size_t kLongest = 100;
  std::pair<std::size_t, std::string_view> nearest(std::min<std::size_t>(3, word.size()), "");
  for (const std::string_view other : known)
    nearest = std::min(nearest, std::pair(edit_distance(word.substr(0, kLongest), other), other));
  return nearest.second;
}

std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 80;
  return fmt::format("'{}{}'", on_one_line(text.substr(0, kLongest)),
                     text.size() > kLongest ? "..." : "");
}

std::string quote_list(std::span<const std::string> names) {
  const std::size_t shown = std::min<std::size_t>(names.size(), 30);
  std::string out;
  for (std::size_t i = 0; i < shown; ++i) out += (i > 0 ? ", " : "") + quote(names[i]);
  if (shown < names.size()) out += fmt::format(" and {} more", names.size() - shown);
  return out;
}

std::string count_of(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", fmt::group_digits(count), noun, count == 1 ? "" : "s");
}

std::string duration_of(double seconds) {
  const auto whole = static_cast<std::uint64_t>(seconds > 0 ? std::min(seconds, 1e12) + 0.5 : 0);
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
}

std::string aligned(std::span<const std::vector<std::string>> rows) {
  std::vector<std::size_t> widths;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], on_one_line(row[i]).size());
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i)
      line += fmt::format("{:{}}", on_one_line(row[i]), widths[i] + 2);
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

}  // namespace treering
