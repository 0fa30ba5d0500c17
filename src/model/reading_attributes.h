#pragma once

// Stores a model's Reading (missing markers, time features, base margins) as attributes of its
// file. XGBoost preserves these attributes but ignores them.

#include <map>
#include <optional>
#include <string>

#include "model/model.h"

namespace treering {

// Adds nothing for a model that reads rows in the default way.
void add_reading_attributes(const Reading& reading, std::map<std::string, std::string>& attributes);

// Returns false if `name` is not one of these attributes. A `value` of nullopt clears it.
bool set_reading_attribute(Model& model, const std::string& name,
                           const std::optional<std::string>& value);

// Fills `Reading::possible_times` from the trees.
void find_possible_times(Model& model);

}  // namespace treering
