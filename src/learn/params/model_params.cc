#include "learn/params/model_params.h"

#include <algorithm>

#include "base/text.h"
#include "learn/params/params.h"

namespace treering {
namespace {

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

}  // namespace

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

void set_model_params(Model& model, const ParameterList& list) {
  if (model.outputs() == 0) return;
  std::map<std::string, std::string> last;
  for (const auto& [name, value] : list) last[name] = value;
  Model changed{.objective = model.objective,
                .base_score = model.base_score,
                .outputs_are_classes = model.outputs_are_classes};
  if (last.contains("objective")) set_objective(changed, last["objective"]);
  if (last.contains("base_score")) set_base_score(changed, last["base_score"]);
  model.objective = changed.objective;
  model.base_score = std::move(changed.base_score);
}

}  // namespace treering
