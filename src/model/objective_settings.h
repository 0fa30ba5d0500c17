#pragma once

#include <map>
#include <string>

#include "model/objective.h"

namespace treering {

// The parameters that a model file keeps for an objective, and the JSON key that holds them.
struct SettingGroup {
  std::string name;
  std::map<std::string, std::string> defaults;  // as XGBoost spells them
};

// The result omits num_class, which is derived from the model's outputs.
SettingGroup settings_of(Objective objective);

}  // namespace treering
