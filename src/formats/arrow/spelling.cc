#include "formats/arrow/spelling.h"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <vector>

namespace treering {
namespace {

// Returns nothing for 0, and otherwise a point with three, six or nine digits.
std::string spell_fraction(std::uint64_t ticks, std::int64_t per_second) {
  if (ticks == 0) return "";
  std::string text =
      fmt::format(".{:09}", ticks * static_cast<std::uint64_t>(1'000'000'000 / per_second));
  while (text.ends_with("000")) text.resize(text.size() - 3);
  return text;
}

}  // namespace

std::string spell_float(double value, bool is_single) {
  std::string text = is_single ? fmt::format("{}", static_cast<float>(value) + 0.0F)
                               : fmt::format("{}", value + 0.0);
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

std::string spell_decimal(std::span<const std::uint32_t> words, int scale) {
  const bool negative = words.back() >> 31 != 0;
  std::vector<std::uint32_t> size(words.begin(), words.end());
  bool carry = true;
  for (std::size_t i = 0; negative && i < size.size(); ++i) {
    size[i] = ~size[i] + (carry ? 1 : 0);
    carry = carry && size[i] == 0;
  }
  std::string digits;  // the lowest first
  while (std::ranges::any_of(size, std::identity{})) {
    std::uint64_t rest = 0;
    for (std::size_t i = size.size(); i-- > 0;) {
      rest = rest << 32 | size[i];
      size[i] = static_cast<std::uint32_t>(rest / 10);
      rest %= 10;
    }
    digits += static_cast<char>('0' + rest);
  }
  constexpr int kMostPlaces = 100;
  const bool has_point = scale > 0 && scale <= kMostPlaces;
  const auto places = static_cast<std::size_t>(has_point ? scale : 0);
  digits.resize(std::max(digits.size(), places + 1), '0');
  if (has_point) digits.insert(places, ".");
  if (negative) digits += '-';
  std::ranges::reverse(digits);
  return has_point || scale == 0 ? digits : fmt::format("{}e{}", digits, -std::int64_t{scale});
}

std::string spell_date(std::int64_t ticks, std::int64_t per_second, bool is_zoned) {
  std::time_t seconds = ticks / per_second;
  std::int64_t rest = ticks % per_second;
  if (rest < 0) {
    rest += per_second;
    --seconds;
  }
  std::tm time{};
  if (::gmtime_r(&seconds, &time) == nullptr) return std::to_string(seconds);
  std::string text =
      fmt::format("{:04}-{:02}-{:02}", time.tm_year + 1900LL, time.tm_mon + 1, time.tm_mday);
  if (!is_zoned && rest == 0 && time.tm_hour + time.tm_min + time.tm_sec == 0) return text;
  return fmt::format("{} {:02}:{:02}:{:02}{}{}", text, time.tm_hour, time.tm_min, time.tm_sec,
                     spell_fraction(static_cast<std::uint64_t>(rest), per_second),
                     is_zoned ? "+00:00" : "");
}

std::string spell_clock(std::int64_t ticks, std::int64_t per_second) {
  const auto bits = static_cast<std::uint64_t>(ticks);
  const std::uint64_t size = ticks < 0 ? 0 - bits : bits;
  const auto unit = static_cast<std::uint64_t>(per_second);
  const std::uint64_t seconds = size / unit;
  return fmt::format("{}{:02}:{:02}:{:02}{}", ticks < 0 ? "-" : "", seconds / 3600,
                     seconds / 60 % 60, seconds % 60, spell_fraction(size % unit, per_second));
}

std::string spell_bytes(std::span<const std::uint8_t> bytes) {
  constexpr std::size_t kUuidBytes = 16;
  std::string text = fmt::format("{:02x}", fmt::join(bytes, ""));
  if (bytes.size() != kUuidBytes) return text;
  for (const std::size_t at : {20U, 16U, 12U, 8U}) text.insert(at, "-");
  return text;
}

}  // namespace treering
