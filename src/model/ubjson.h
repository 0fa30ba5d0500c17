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

// Gives the lists of a model the element types that XGBoost requires.
std::string write_ubjson(const Json& document);

}  // namespace treering
