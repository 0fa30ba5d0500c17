#include "model/objective_settings.h"

namespace treering {

SettingGroup settings_of(Objective objective) {
  switch (objective) {
    case Objective::kSquaredError:
    case Objective::kLogistic:
    case Objective::kRegLogistic:
    case Objective::kSquaredLog:
    case Objective::kGamma:
    case Objective::kLogitRaw: return {"reg_loss_param", {{"scale_pos_weight", "1"}}};
    case Objective::kQuantile: return {"quantile_loss_param", {{"quantile_alpha", "[]"}}};
    case Objective::kPseudoHuber: return {"pseudo_huber_param", {{"huber_slope", "1"}}};
    case Objective::kPoisson:
      return {"poisson_regression_param", {{"max_delta_step", "0.699999988"}}};
    case Objective::kTweedie:
      return {"tweedie_regression_param", {{"tweedie_variance_power", "1.5"}}};
    case Objective::kAft:
      return {"aft_loss_param",
              {{"aft_loss_distribution", "normal"}, {"aft_loss_distribution_scale", "1"}}};
    case Objective::kRankPairwise:
    case Objective::kRankNdcg:
    case Objective::kRankMap:
      // lambdarank_unbiased is omitted, since with it XGBoost would expect bias estimates too.
      return {"lambdarank_param",
              {{"lambdarank_normalization", "1"},
               {"lambdarank_num_pair_per_sample", "4294967295"},
               {"lambdarank_pair_method", "topk"},
               {"lambdarank_score_normalization", "1"},
               {"ndcg_exp_gain", "1"}}};
    case Objective::kSoftprob:
    case Objective::kSoftmax:
    case Objective::kAbsolute:
    case Objective::kHinge:
    case Objective::kCox: break;
  }
  return {};
}

}  // namespace treering
