#pragma once

// Typed values as text, for categories, query ids and copied columns. The CSV parser reads each of
// these spellings as the same value.

#include <cstdint>
#include <span>
#include <string>

namespace treering {

// The shortest text that gives the value back, as a float32 if `is_single`: "7.0", "0.1".
std::string spell_float(double value, bool is_single);

// `words` are a two's complement integer, the lowest first, with `scale` digits after the point.
std::string spell_decimal(std::span<const std::uint32_t> words, int scale);

// "2024-03-09" or "2024-03-09 14:05:09.250", in UTC, which a zoned time says by "+00:00".
std::string spell_date(std::int64_t ticks, std::int64_t per_second, bool is_zoned);

// "14:05:09". A duration may have more hours than a day, or a sign.
std::string spell_clock(std::int64_t ticks, std::int64_t per_second);

// In hexadecimal, and with a UUID's hyphens if there are 16.
std::string spell_bytes(std::span<const std::uint8_t> bytes);

}  // namespace treering
