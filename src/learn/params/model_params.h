#pragma once

// Changes to the parameters that a trained model holds itself.

#include "learn/params/given_params.h"
#include "model/model.h"

namespace treering {

// Refuses an objective under which the model's margins would no longer be the same.
void check_objective_fits(const Model& model, Objective objective);

// Gives a trained model the list's objective and base score, which changes its predictions but not
// its trees. If either is refused, the model stays as it was.
void set_model_params(Model& model, const ParameterList& list);

}  // namespace treering
