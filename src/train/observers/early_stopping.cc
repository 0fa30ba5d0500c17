#include "train/observers/early_stopping.h"

#include <algorithm>
#include <cmath>

namespace treering {

bool is_maximised(std::string_view metric) {
  const auto starts_with = [metric](std::initializer_list<std::string_view> prefixes) {
    return std::ranges::any_of(prefixes,
                               [metric](auto prefix) { return metric.starts_with(prefix); });
  };
  if (starts_with({"mape", "pred"}) || metric.ends_with("error") || metric.ends_with("loss"))
    return false;
  return starts_with({"auc", "pre", "map", "ndcg", "interval-regression-accuracy"});
}

bool EarlyStopping::add(std::size_t round, double score) {
  const bool improves =
      !best_ || (std::isnan(best_->score) ? !std::isnan(score)
                                          : sign_ * score < sign_ * best_->score - min_delta_);
  if (improves) best_ = {round, score};
  rounds_since_best_ = improves ? 0 : rounds_since_best_ + 1;
  return improves;
}

void EarlyStopping::mark(Model& model) const {
  model.attributes["best_iteration"] = std::to_string(best_.value().round);
  model.attributes["best_score"] = fmt::format("{}", best_.value().score);
}

void forget_best_round(Model& model) {
  for (const char* name : {"best_iteration", "best_score"}) model.attributes.erase(name);
}

bool StopEarly::after_round(const FinishedRound& round) {
  if (round.scores[0].empty()) refuse("early stopping needs a metric to watch; set eval_metric");
  const SetScore& score = round.scores[0].back();
  if (std::isnan(score.value)) {
    refuse(
        "cannot stop early on {}: it is undefined, as on a set with only one class, or with "
        "predictions that it cannot take\n  next: validate on rows of both classes, or use "
        "another metric",
        round.name_of(score));
  }
  EarlyStopping& rule =
      rule_ ? *rule_ : rule_.emplace(patience_, maximise_.value_or(is_maximised(score.metric)));
  if (rule.add(round.number, score.value))
    front_.edit_model(0, [&](Model& model) { rule.mark(model); });
  return rule.should_stop();
}

}  // namespace treering
