#pragma once

// Changes to the parameters that a trained model holds itself.

#include <string_view>

#include "model/model.h"

namespace treering {

// Refuses an objective under which the model's margins would no longer be the same.
void check_objective_fits(const Model& model, Objective objective);

// Both take a parameter's value, and change what the model predicts. The trees stay as they are.
void set_objective(Model& model, std::string_view value);
void set_base_score(Model& model, std::string_view value);

}  // namespace treering
