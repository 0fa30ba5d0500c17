#pragma once

// How a model's rows are read, as attributes of its file. XGBoost keeps them and does not use them.

#include <map>
#include <optional>
#include <string>

#include "model/model.h"

namespace treering {

// A model that reads rows in the plain way gets none.
void add_reading_attributes(const Reading& reading, std::map<std::string, std::string>& attributes);

// Returns false if `name` is another attribute. No value clears it.
bool set_reading_attribute(Model& model, const std::string& name,
                           const std::optional<std::string>& value);

// Fills `Reading::possible_times` from the trees.
void find_possible_times(Model& model);

}  // namespace treering
