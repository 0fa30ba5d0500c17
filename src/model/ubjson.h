#pragma once

// The subset of Universal Binary JSON that XGBoost uses. nlohmann's own reader recurses without a
// limit and trusts the counts in its input, and its writer chooses types that XGBoost rejects.

#include <string>
#include <string_view>

#include "model/json.h"

namespace treering {

// Real models nest less than half this deep.
inline constexpr std::size_t kMaxNesting = 32;

// Returns true if the bytes start an object in UBJSON rather than in JSON.
bool is_ubjson(std::string_view bytes);

// Every value takes at least one byte of input, so the input's size bounds the memory.
Json read_ubjson(std::string_view bytes);

// An ElementType returns the type marker for the elements of `object[key]`, or kAnyType if each
// element carries its own.
inline constexpr char kAnyType = 0;
using ElementType = char (*)(const Json& object, std::string_view key);

std::string write_ubjson(const Json& document, ElementType element_type);

}  // namespace treering
