#include "formats/arrow/column.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "base/rows.h"
#include "base/text.h"
#include "formats/arrow/spelling.h"
#include "formats/cells/cells.h"

namespace treering {
namespace {

constexpr std::int64_t kSecondsPerDay = 86'400;

bool is_list(std::string_view format) {
  return format == "+l" || format == "+L" || format == "+vl" || format == "+vL" ||
         format.starts_with("+w:");
}

// Its integers count periods of any length, and so are neither plain numbers nor seconds.
bool is_pandas_period(const ArrowSchema& type) {
  return metadata_of(type, "ARROW:extension:name") == "pandas.period";
}

// A union has no bitmap of nulls. Its first buffer holds the type of each row.
const void* validity_of(const ArrowSchema& type, const ArrowArray& array) {
  const bool is_union = std::string_view(type.format).starts_with("+u");
  return array.n_buffers > 0 && array.null_count != 0 && !is_union ? array.buffers[0] : nullptr;
}

bool is_spark_vector(const ArrowSchema& type) {
  if (std::string_view(type.format) != "+s" || type.n_children != 4) return false;
  const auto has = [&](int index, std::string_view name, ValueKind kind) {
    const ArrowSchema& field = *type.children[index];
    return field.name != nullptr && field.name == name && kind_of(field) == kind &&
           (kind != ValueKind::kVector || is_list(field.format));
  };
  return has(0, "type", ValueKind::kInteger) && has(1, "size", ValueKind::kInteger) &&
         has(2, "indices", ValueKind::kVector) && has(3, "values", ValueKind::kVector);
}

// Days are counted as seconds; see `ticks`.
std::int64_t ticks_per_second(std::string_view format) {
  switch (format[2]) {
    case 'm': return 1000;
    case 'u': return 1'000'000;
    case 'n': return 1'000'000'000;
    default: return 1;
  }
}

float from_half(std::uint16_t bits) {
  const int exponent = bits >> 10 & 0x1F;
  const auto fraction = static_cast<float>(bits & 0x3FF);
  float size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 0x1F) size = fraction == 0 ? INFINITY : kMissing;
  return bits >> 15 != 0 ? -size : size;
}

// From a format such as "d:10,2" or "d:10,2,64".
struct Decimal {
  int scale = 0;
  std::size_t bytes = 16;

  explicit Decimal(std::string_view format) {
    format.remove_prefix(format.find(',') + 1);
    const std::size_t comma = format.find(',');
    scale = parse_as<int>(format.substr(0, comma)).value_or(0);
    if (comma != std::string_view::npos)
      bytes = parse_as<std::size_t>(format.substr(comma + 1)).value_or(128) / 8;
  }

  std::span<const std::uint32_t> words(const ArrowArray& array, std::size_t index) const {
    const std::size_t count = bytes / sizeof(std::uint32_t);
    return {static_cast<const std::uint32_t*>(array.buffers[1]) + index * count, count};
  }

  // The nearest double. One division gives that if both of its operands are exact.
  double value(std::span<const std::uint32_t> number) const {
    constexpr int kExactPowers = 22;
    const std::uint32_t sign = number.back() >> 31 != 0 ? UINT32_MAX : 0;
    const auto low = static_cast<std::int64_t>(
        number[0] | std::uint64_t{number.size() > 1 ? number[1] : sign} << 32);
    const bool fits = (low < 0) == (sign != 0) && low > -(1LL << 53) && low < 1LL << 53 &&
                      std::all_of(
                          number.begin() + std::min<std::ptrdiff_t>(2, std::ssize(number)),
                          number.end(), [&](std::uint32_t word) { return word == sign; });
    if (!fits || scale < 0 || scale > kExactPowers)
      return to_number(spell_decimal(number, scale)).value_or(kMissing);
    double power = 1;
    for (int i = 0; i < scale; ++i) power *= 10;
    return static_cast<double>(low) / power;
  }
};

// Writes the number in a dictionary of each row that is not null.
void read_entries(const ArrowColumn& column, float* out) {
  const ArrowColumn entries = column.dictionary();
  std::vector<std::int64_t> indices(column.size());
  column.read_indices(indices.data());
  for (std::size_t row = 0; row < indices.size(); ++row) {
    const auto index = static_cast<std::size_t>(indices[row]);
    if (!column.is_null(row)) entries.slice({index, index + 1}).read_numbers(out + row);
  }
}

}  // namespace

ValueKind kind_of(const ArrowSchema& type) {
  if (type.dictionary != nullptr) {
    const ValueKind kind = kind_of(*type.dictionary);
    return kind == ValueKind::kVector ? ValueKind::kOther : kind;
  }
  const std::string_view format = type.format;
  const auto is_one_of = [&](std::string_view letters) {
    return format.size() == 1 && letters.find(format[0]) != std::string_view::npos;
  };
  if (format == "n") return ValueKind::kNull;
  if (format == "b") return ValueKind::kBoolean;
  if (is_one_of("cCsSiIlL"))
    return is_pandas_period(type) ? ValueKind::kOther : ValueKind::kInteger;
  if (is_one_of("efg") || format.starts_with("d:")) return ValueKind::kReal;
  if (is_one_of("uUzZ") || format == "vu" || format == "vz") return ValueKind::kText;
  if (format.starts_with("w:")) return ValueKind::kBytes;
  if (format.starts_with("td") || format.starts_with("ts")) return ValueKind::kDate;
  if (format.starts_with("tt") || format.starts_with("tD")) return ValueKind::kClock;
  const bool is_vector =
      is_list(format) ? is_number(kind_of(*type.children[0])) : is_spark_vector(type);
  return is_vector ? ValueKind::kVector : ValueKind::kOther;
}

std::string_view describe_values(const ArrowSchema& type) {
  static constexpr std::array<std::string_view, 9> kNames = {
      "only nulls",    "booleans",
      "whole numbers", "numbers",
      "dates",         "times of day or durations",
      "text",          "bytes of a fixed length",
      "vectors"};
  if (const ValueKind kind = kind_of(type); kind != ValueKind::kOther)
    return kNames[static_cast<std::size_t>(kind)];
  if (type.dictionary != nullptr) return "a dictionary of nested values";
  if (is_pandas_period(type)) return "pandas' periods";
  const std::string_view format = type.format;
  if (is_list(format)) return "lists of other things than numbers";
  if (format == "+s") return "structs";
  if (format == "+m") return "maps";
  return format.starts_with("ti") ? "calendar intervals" : "values of a nested type";
}

std::optional<std::size_t> fixed_length(const ArrowSchema& type) {
  const std::string_view format = type.format;
  return format.starts_with("+w:") ? parse_as<std::size_t>(format.substr(3)) : std::nullopt;
}

std::optional<std::string_view> metadata_of(const ArrowSchema& schema, std::string_view key) {
  const char* at = schema.metadata;
  const auto count = [&] {
    std::int32_t number = 0;
    std::memcpy(&number, std::exchange(at, at + sizeof(number)), sizeof(number));
    return static_cast<std::size_t>(number);
  };
  const auto text = [&] {
    const std::size_t size = count();
    return std::string_view(std::exchange(at, at + size), size);
  };
  for (std::size_t pairs = at != nullptr ? count() : 0; pairs > 0; --pairs) {
    const std::string_view name = text();
    if (const std::string_view value = text(); name == key) return value;
  }
  return std::nullopt;
}

ArrowColumn::ArrowColumn(const ArrowSchema& type, const ArrowArray& array)
    : type_(&type),
      array_(&array),
      format_(type.format),
      kind_(kind_of(type)),
      valid_(validity_of(type, array)),
      offset_(static_cast<std::size_t>(array.offset)),
      size_(static_cast<std::size_t>(array.length)) {}

ArrowColumn ArrowColumn::slice(Range rows) const {
  ArrowColumn part = *this;
  part.offset_ += rows.begin;
  part.size_ = rows.size();
  return part;
}

ArrowColumn ArrowColumn::field(std::size_t index) const {
  return ArrowColumn(*type_->children[index], *array_->children[index])
      .slice({offset_, offset_ + size_});
}

// Calls `visit` with a pointer to the first row's integer, or to its index in a dictionary.
template <class Visit>
void ArrowColumn::with_integers(Visit visit) const {
  switch (format_[0]) {
    case 'c': return visit(values<std::int8_t>());
    case 'C': return visit(values<std::uint8_t>());
    case 's': return visit(values<std::int16_t>());
    case 'S': return visit(values<std::uint16_t>());
    case 'i': return visit(values<std::int32_t>());
    case 'I': return visit(values<std::uint32_t>());
    case 'l': return visit(values<std::int64_t>());
    default: return visit(values<std::uint64_t>());
  }
}

void ArrowColumn::read_indices(std::int64_t* out) const {
  with_integers([&](const auto* first) { std::copy_n(first, size_, out); });
}

std::int64_t ArrowColumn::ticks(std::size_t row) const {
  if (format_ == "tdD") return values<std::int32_t>()[row] * kSecondsPerDay;
  const bool is_short = format_ == "tts" || format_ == "ttm";
  return is_short ? values<std::int32_t>()[row] : values<std::int64_t>()[row];
}

double ArrowColumn::real(std::size_t row) const {
  if (format_ == "g") return values<double>()[row];
  if (format_ == "f") return values<float>()[row];
  if (format_ == "e") return from_half(values<std::uint16_t>()[row]);
  const Decimal decimal(format_);
  return decimal.value(decimal.words(*array_, offset_ + row));
}

void ArrowColumn::read_numbers(float* out) const {
  const auto fill = [out, rows = size_](auto value_in) {
    for (std::size_t row = 0; row < rows; ++row) out[row] = value_in(row);
  };
  // A NaN's payload has a meaning of its own in a parsed table.
  const auto plain = [](auto number) { return std::isnan(number) ? kMissing : narrow(number); };
  if (size_ == 0) return;
  if (kind_ == ValueKind::kNull) return fill([](std::size_t) { return kMissing; });
  if (is_dictionary()) {
    read_entries(*this, out);
  } else if (kind_ == ValueKind::kBoolean) {
    fill([&](std::size_t row) { return has(array_->buffers[1], row) ? 1.0F : 0.0F; });
  } else if (kind_ == ValueKind::kInteger) {
    with_integers([&](const auto* in) {
      fill([in](std::size_t row) { return static_cast<float>(in[row]); });
    });
  } else if (format_ == "f") {
    fill([plain, in = values<float>()](std::size_t row) { return plain(in[row]); });
  } else if (format_ == "g") {
    fill([plain, in = values<double>()](std::size_t row) {
      return plain(static_cast<float>(in[row]));
    });
  } else if (format_ == "e") {
    fill([&](std::size_t row) { return plain(from_half(values<std::uint16_t>()[row])); });
  } else if (kind_ == ValueKind::kReal) {
    fill([&, decimal = Decimal(format_)](std::size_t row) {
      return is_null(row) ? kMissing : narrow(decimal.value(decimal.words(*array_, offset_ + row)));
    });
  } else {
    fill([&, unit = ticks_per_second(format_)](std::size_t row) {
      const auto [seconds, rest] = std::div(ticks(row), unit);
      return narrow(static_cast<double>(seconds) +
                    static_cast<double>(rest) / static_cast<double>(unit));
    });
  }
  if (valid_ != nullptr)
    fill([&](std::size_t row) { return has(valid_, row) ? out[row] : kMissing; });
}

std::optional<std::int64_t> ArrowColumn::whole_number(std::size_t row) const {
  std::optional<std::int64_t> whole;
  if (is_dictionary() || kind_ == ValueKind::kInteger) {
    with_integers([&](const auto* first) {
      if (std::in_range<std::int64_t>(+first[row])) whole = first[row];
    });
    if (!is_dictionary() || !whole) return whole;
    const ArrowColumn entries = dictionary();
    const auto entry = static_cast<std::size_t>(*whole);
    return entries.is_null(entry) ? std::nullopt : entries.whole_number(entry);
  }
  if (kind_ != ValueKind::kReal) return std::nullopt;
  const double value = real(row);
  if (value != std::floor(value)) return std::nullopt;
  if (format_.starts_with("d:")) {
    // A decimal has more digits than its nearest double.
    const Decimal decimal(format_);
    std::string digits = spell_decimal(decimal.words(*array_, offset_ + row), 0);
    if (digits == "0") return 0;
    for (int place = decimal.scale; place < 0 && digits.size() < 20; ++place) digits += '0';
    for (int place = decimal.scale; place > 0; --place) {
      if (!digits.ends_with('0')) return std::nullopt;
      digits.pop_back();
    }
    return parse_as<std::int64_t>(digits);
  }
  if (std::abs(value) < 0x1p63) whole = static_cast<std::int64_t>(value);
  return whole;
}

std::string_view ArrowColumn::bytes(std::size_t row) const {
  const auto between = [&](const auto* offsets) -> std::string_view {
    const auto size = static_cast<std::size_t>(offsets[row + 1] - offsets[row]);
    return size == 0 ? ""
                     : std::string_view(static_cast<const char*>(array_->buffers[2]) + offsets[row],
                                        size);
  };
  if (format_[0] == 'u' || format_[0] == 'z') return between(values<std::int32_t>());
  if (format_[0] != 'v') return between(values<std::int64_t>());
  struct View {
    std::uint32_t size;
    std::array<char, 4> prefix;  // a short value starts here, and runs over the next two members
    std::uint32_t buffer;
    std::uint32_t offset;
  };
  constexpr std::uint32_t kLongestInline = 12;
  const View& view = values<View>()[row];
  if (view.size <= kLongestInline)
    return {reinterpret_cast<const char*>(&view) + sizeof(view.size), view.size};
  return {static_cast<const char*>(array_->buffers[2 + view.buffer]) + view.offset, view.size};
}

std::optional<std::string_view> ArrowColumn::text(std::size_t row, std::string& scratch) const {
  if (is_dictionary()) {
    std::int64_t index = 0;
    slice({row, row + 1}).read_indices(&index);
    const ArrowColumn entries = dictionary();
    const auto entry = static_cast<std::size_t>(index);
    return entries.is_null(entry) ? std::nullopt : entries.text(entry, scratch);
  }
  if (kind_ == ValueKind::kText) return bytes(row);
  if (kind_ == ValueKind::kBoolean) return has(array_->buffers[1], row) ? "True" : "False";
  if (kind_ == ValueKind::kInteger) {
    with_integers([&](const auto* first) { scratch = fmt::format_int(+first[row]).str(); });
  } else if (kind_ == ValueKind::kBytes) {
    const std::size_t size = parse_as<std::size_t>(format_.substr(2)).value_or(0);
    scratch = spell_bytes(
        {static_cast<const std::uint8_t*>(array_->buffers[1]) + (offset_ + row) * size, size});
  } else if (format_.starts_with("d:")) {
    const Decimal decimal(format_);
    scratch = spell_decimal(decimal.words(*array_, offset_ + row), decimal.scale);
  } else if (kind_ == ValueKind::kReal) {
    const double value = real(row);
    if (std::isnan(value)) return std::nullopt;
    scratch = spell_float(value, format_ != "g");
  } else if (kind_ == ValueKind::kDate) {
    scratch = spell_date(ticks(row), ticks_per_second(format_), format_.size() > 4);
  } else {
    scratch = spell_clock(ticks(row), ticks_per_second(format_));
  }
  return scratch;
}

Range ArrowColumn::items_of(std::size_t row) const {
  const auto between = [&](const auto* offsets) {
    return Range{static_cast<std::size_t>(offsets[row]),
                 static_cast<std::size_t>(offsets[row + 1])};
  };
  if (format_ == "+l") return between(values<std::int32_t>());
  if (format_ == "+L") return between(values<std::int64_t>());
  const auto viewed = [&]<class T>(const T* offsets) {
    const T size = static_cast<const T*>(array_->buffers[2])[offset_ + row];
    return Range{static_cast<std::size_t>(offsets[row]),
                 static_cast<std::size_t>(offsets[row] + size)};
  };
  if (format_ == "+vl") return viewed(values<std::int32_t>());
  if (format_ == "+vL") return viewed(values<std::int64_t>());
  const std::size_t width = fixed_length(*type_).value_or(0);
  return {(offset_ + row) * width, (offset_ + row + 1) * width};
}

}  // namespace treering
