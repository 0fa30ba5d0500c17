#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/schema.h"
#include "base/text.h"

namespace treering {

// What a column's values are. If workers or batches differ, the last kind in this order prevails.
enum class ColumnKind : std::uint8_t { kNumbers, kCodes, kNames };

inline ColumnKind kind_of(const Schema& schema, std::size_t feature) {
  if (!schema.categorical(feature)) return ColumnKind::kNumbers;
  return schema.info[feature].categories.names.empty() ? ColumnKind::kCodes : ColumnKind::kNames;
}

inline std::string_view describe(ColumnKind kind) {
  if (kind == ColumnKind::kNumbers) return "numbers";
  return kind == ColumnKind::kCodes ? "category codes without names" : "categories";
}

// Returns "the column 'age'", or "column 3".
inline std::string column_name(const Schema& schema, std::size_t feature) {
  return feature < schema.names.size() ? "the column " + quote(schema.names[feature])
                                       : "column " + std::to_string(feature);
}

}  // namespace treering
