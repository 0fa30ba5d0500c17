#include "learn/params/model_params.h"

#include <algorithm>

#include "base/text.h"
#include "learn/params/params.h"

namespace treering {

void check_objective_fits(const Model& model, Objective objective) {
  const auto keeps_its_margin = [&](float score) {
    return suits(objective, score) &&
           base_margin(objective, score) == base_margin(model.objective, score);
  };
  if (std::ranges::all_of(model.base_score, keeps_its_margin)) return;
  refuse(
      "a {} model cannot go on with {}, which reads its base score differently\n  next: leave the "
      "objective out, and take the margins with output_margin if you need them",
      name_of(model.objective), name_of(objective));
}

void set_objective(Model& model, std::string_view value) {
  if (value == name_of(model.objective)) return;  // also one that cannot be trained
  Params params;
  params.set("objective", value);
  check_objective_fits(model, params.objective);
  if (is_multiclass(params.objective) && !model.outputs_are_classes)
    refuse("the model has no classes, which {} needs\n  next: leave the objective out", value);
  model.objective = params.objective;
}

void set_base_score(Model& model, std::string_view value) {
  Params params;
  params.set("base_score", value);
  params.objective = model.objective;
  params.check_base_score();
  model.base_score = params.base_scores(model.outputs());
}

}  // namespace treering
