#pragma once

// The gradient and hessian of one row, for every objective but ranking. The CPU and the GPU kernels
// share this code, so they get the same bits.

#include <cstddef>
#include <cstdint>

#include "learn/objectives/gradients.h"
#include "learn/objectives/survival.h"
#include "model/objective.h"

namespace treering {

// The typical size of one output's residuals; see spreads.h.
struct Spread {
  float size = 0;
  float kink = 0;  // the width over which |x| is smoothed at 0; at most `size`
};

// An objective with its parameters. The arrays are in the memory of the device that evaluates it.
struct Loss {
  Objective objective = Objective::kSquaredError;
  float scale_pos_weight = 1;
  float huber_slope = 1;
  float max_delta_step = 0;
  float tweedie_power = 1.5F;
  Noise noise = Noise::kNormal;
  float noise_scale = 1;
  const float* quantiles = nullptr;  // for each output
  const Spread* spreads = nullptr;   // for each output

  constexpr bool operator==(const Loss&) const = default;
};

// These objectives smooth their kink at 0 over a width that shrinks with the residuals, so they
// measure their spreads in every round.
constexpr bool needs_spreads(Objective objective) {
  return objective == Objective::kAbsolute || objective == Objective::kQuantile;
}

struct Labels {
  Scores<const float> values;      // an output for each target
  const float* weights = nullptr;  // null if all are 1

  constexpr float weight(std::size_t row) const { return weights == nullptr ? 1 : weights[row]; }
  // Returns an output's labels. If there is only one target, all outputs share it.
  constexpr const float* of(std::size_t output) const {
    return values.output(values.outputs > 1 ? output : 0);
  }
  constexpr const float* upper_bounds() const { return of(1); }
};

// Objectives of the same form have the same gradient function, and so share a kernel.
enum class Form : std::uint8_t {
  kSquared,
  kLogistic,
  kSoftmax,
  kSquaredLog,
  kAbsolute,
  kQuantile,
  kHuber,
  kPoisson,
  kGamma,
  kTweedie,
  kHinge,
  kSurvival,
};
inline constexpr std::size_t kForms = static_cast<std::size_t>(Form::kSurvival) + 1;

constexpr Form form_of(Objective objective) {
  switch (objective) {
    case Objective::kLogistic:
    case Objective::kRegLogistic:
    case Objective::kLogitRaw: return Form::kLogistic;
    case Objective::kSoftprob:
    case Objective::kSoftmax: return Form::kSoftmax;
    case Objective::kSquaredLog: return Form::kSquaredLog;
    case Objective::kAbsolute: return Form::kAbsolute;
    case Objective::kQuantile: return Form::kQuantile;
    case Objective::kPseudoHuber: return Form::kHuber;
    case Objective::kPoisson: return Form::kPoisson;
    case Objective::kGamma: return Form::kGamma;
    case Objective::kTweedie: return Form::kTweedie;
    case Objective::kHinge: return Form::kHinge;
    case Objective::kAft: return Form::kSurvival;
    default: return Form::kSquared;
  }
}

// Returns the link function that is applied to margins before `row_gradient`.
constexpr LinkFunction gradient_link(Form form) {
  if (form == Form::kSoftmax) return LinkFunction::kSoftmax;
  return form == Form::kLogistic ? LinkFunction::kSigmoid : LinkFunction::kIdentity;
}

constexpr bool uses_scale_pos_weight(Form form) {
  return form == Form::kSquared || form == Form::kLogistic || form == Form::kGamma;
}

struct LossRow {
  float value;  // the margin, after the link function
  float label;
  float upper_bound;
  std::size_t output;
};

namespace gradient_of {

constexpr GradientPair pair(double gradient, double hessian) {
  return {static_cast<float>(gradient), static_cast<float>(hessian)};
}

constexpr GradientPair logistic(float value, float label, float factor) {
  return {value - label, larger(factor * value * (1 - value), 1e-16F)};
}

// The next two losses are almost linear far from the label, where a Newton step would overshoot
// without bound. There we use the hessian of the parabola that has the same gradient and its
// minimum at the label. Their hessians also shrink as the labels grow, until min_child_weight
// allows no split. So if the spread is large, the whole loss is multiplied by a constant.

constexpr GradientPair squared_log(float value, float label, double spread) {
  constexpr double kFarAbove = 0.7;  // beyond this, a step at the default eta would raise the loss
  const double factor = larger(1.0, spread * spread / 16);
  const double target = label + 1.0;
  const double own = value + 1.0;
  // log(own) has a pole at 0. A row near or beyond the pole is only moved back to a safe value.
  const double safe = smaller(target, 1.0);
  const double shifted = larger(own, safe / 16);
  const double excess = exact_log(shifted / target);
  const double gradient = factor * excess / shifted;
  const bool near_pole = own < shifted;
  const bool newton = !near_pole && excess <= kFarAbove;
  return pair(gradient, (newton ? factor * (1 - excess) : gradient) /
                            (newton ? shifted * shifted : own - (near_pole ? safe : target)));
}

constexpr GradientPair huber(float value, float label, double slope, double spread) {
  constexpr double kFar = 6;  // beyond this, a step at the default eta could raise the loss
  const double height = smaller(larger(slope, spread / 2), slope * 0x1p100);
  // A kink narrower than the label's rounding error would give a hessian that freezes the leaf.
  const double width = larger(slope, magnitude(label) * 0x1p-24);
  const double residual = value - label;
  const double stretch = 1 + residual * residual / (width * width);
  const double curvature = height / (width * square_root(stretch));
  return pair(residual * curvature, curvature / (stretch <= kFar ? stretch : 1));
}

// Uses the parabola that bounds the smoothed |residual| from above and touches it at `residual`.
constexpr GradientPair absolute(double residual, Spread spread) {
  const double kink = spread.kink;
  const double length = square_root(kink * kink + residual * residual);
  const double curvature = length > 0 ? spread.size / length : 1;
  return pair(residual * curvature, curvature);
}

// Does the same for the pinball loss, which is smoothed with log cosh.
constexpr GradientPair quantile(double residual, Spread spread, double level) {
  constexpr double kWidth = 0.04;
  if (spread.kink == 0) return {0, 0};
  const double x = residual / (kWidth * spread.kink);
  const double ratio = tanh_ratio(x);
  return pair(spread.size * ((ratio * x + 1) / 2 - level),
              larger(ratio * (double{spread.size} / spread.kink), 3e-4) / (2 * kWidth));
}

constexpr GradientPair tweedie(float margin, float label, float power) {
  const float label_term = label * exact_exp((1 - power) * margin);
  const float mean_term = exact_exp((2 - power) * margin);
  return {mean_term - label_term, (power - 1) * label_term + (2 - power) * mean_term};
}

constexpr GradientPair hinge(float margin, float label) {
  const float sign = 2 * label - 1;
  const bool violates_margin = margin * sign < 1;
  return {violates_margin ? -sign : 0, violates_margin ? 1 : 0x1p-126F};
}

constexpr GradientPair interval(const Loss& loss, const LossRow& row) {
  const Survival fit =
      survival(loss.noise, loss.noise_scale, row.value, row.label, row.upper_bound);
  // XGBoost clips both values at 15. With a far larger hessian that would mute the row, so the
  // limit grows with the hessian.
  const double limit = smaller(larger(15.0, fit.hessian / 4), 1e12);
  return pair(smaller(larger(fit.gradient, -limit), limit),
              smaller(larger(fit.hessian, 1e-16), limit));
}

[[gnu::always_inline]] constexpr GradientPair any(Form form, const Loss& loss, const LossRow& row) {
  const float value = row.value;
  const float label = row.label;
  switch (form) {
    case Form::kSquared: break;
    case Form::kLogistic: return logistic(value, label, 1);
    case Form::kSoftmax: return logistic(value, label == static_cast<float>(row.output) ? 1 : 0, 2);
    case Form::kSquaredLog: return squared_log(value, label, loss.spreads[row.output].size);
    case Form::kAbsolute: return absolute(value - label, loss.spreads[row.output]);
    case Form::kQuantile:
      return quantile(value - label, loss.spreads[row.output], loss.quantiles[row.output]);
    case Form::kHuber: return huber(value, label, loss.huber_slope, loss.spreads[row.output].size);
    case Form::kPoisson: return {exact_exp(value) - label, exact_exp(value + loss.max_delta_step)};
    case Form::kGamma: return {1 - label / exact_exp(value), label / exact_exp(value)};
    case Form::kTweedie: return tweedie(value, label, loss.tweedie_power);
    case Form::kHinge: return hinge(value, label);
    case Form::kSurvival: return interval(loss, row);
  }
  return {value - label, 1};
}

}  // namespace gradient_of

// This is always inlined, so that a constant `form` compiles to no branch.
[[gnu::always_inline]] constexpr GradientPair row_gradient(Form form, const Loss& loss,
                                                           const LossRow& row, float weight) {
  if (uses_scale_pos_weight(form)) weight *= row.label == 1 ? loss.scale_pos_weight : 1;
  const GradientPair own = gradient_of::any(form, loss, row);
  // The forms after kSoftmax can overflow, and a row of weight 0 must still add 0, not NaN.
  const bool ignored = form > Form::kSoftmax && weight == 0;
  return {ignored ? 0 : own.gradient * weight, ignored ? 0 : own.hessian * weight};
}

}  // namespace treering
