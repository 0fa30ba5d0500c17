#pragma once

// What a model needs to know about its objective: the name, and how margins become predictions. The
// gradients are in src/learn/objectives.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/arithmetic.h"

namespace treering {

enum class Objective : std::uint8_t {
  kSquaredError,
  kLogistic,
  kSoftprob,
  kSoftmax,
  kRegLogistic,
  kSquaredLog,
  kAbsolute,
  kQuantile,
  kPseudoHuber,
  kPoisson,
  kGamma,
  kTweedie,
  kLogitRaw,
  kHinge,
  kAft,
  kRankPairwise,
  kRankNdcg,
  kRankMap,
  kCox,  // only in models that XGBoost trained
};

inline constexpr std::array<std::string_view, 19> kObjectiveNames = {
    "reg:squarederror",  "binary:logistic",   "multi:softprob",
    "multi:softmax",     "reg:logistic",      "reg:squaredlogerror",
    "reg:absoluteerror", "reg:quantileerror", "reg:pseudohubererror",
    "count:poisson",     "reg:gamma",         "reg:tweedie",
    "binary:logitraw",   "binary:hinge",      "survival:aft",
    "rank:pairwise",     "rank:ndcg",         "rank:map",
    "survival:cox"};

constexpr std::string_view name_of(Objective objective) {
  return kObjectiveNames[static_cast<std::size_t>(objective)];
}

constexpr bool is_multiclass(Objective objective) {
  return objective == Objective::kSoftprob || objective == Objective::kSoftmax;
}

constexpr bool is_ranking(Objective objective) {
  return objective == Objective::kRankPairwise || objective == Objective::kRankNdcg ||
         objective == Objective::kRankMap;
}

// The function that turns margins into predictions.
enum class LinkFunction : std::uint8_t { kIdentity, kSigmoid, kSoftmax, kExp, kStep, kSort };

constexpr LinkFunction link_of(Objective objective) {
  switch (objective) {
    case Objective::kLogistic:
    case Objective::kRegLogistic: return LinkFunction::kSigmoid;
    case Objective::kSoftprob:
    case Objective::kSoftmax: return LinkFunction::kSoftmax;
    case Objective::kPoisson:
    case Objective::kGamma:
    case Objective::kTweedie:
    case Objective::kAft:
    case Objective::kCox: return LinkFunction::kExp;
    case Objective::kHinge: return LinkFunction::kStep;
    case Objective::kQuantile: return LinkFunction::kSort;
    default: return LinkFunction::kIdentity;
  }
}

// Returns true if `base_score` is valid for the objective, so that `base_margin` of it is finite.
constexpr bool suits(Objective objective, float base_score) {
  if (link_of(objective) == LinkFunction::kSigmoid) return base_score > 0 && base_score < 1;
  return is_finite(base_score) && (link_of(objective) != LinkFunction::kExp || base_score > 0);
}

// Converts a base score to the margin that every row starts from.
constexpr float base_margin(Objective objective, float base_score) {
  if (link_of(objective) == LinkFunction::kExp) return static_cast<float>(exact_log(base_score));
  if (link_of(objective) != LinkFunction::kSigmoid) return base_score;
  return static_cast<float>(exact_log(base_score / (1.0 - base_score)));
}

// A view of values for some rows and all outputs, in which each output's values are contiguous.
template <class T>
struct Scores {
  T* data = nullptr;
  std::size_t rows = 0;
  std::size_t outputs = 1;
  std::size_t stride = 0;  // the distance from one output to the next

  constexpr T* output(std::size_t index) const { return data + index * stride; }
  constexpr Scores slice(std::size_t begin, std::size_t count) const {
    return {data + begin, count, outputs, stride};
  }
  constexpr Scores<const T> view() const { return {data, rows, outputs, stride}; }
};

// This is always inlined, so that each SIMD target gets a vectorised copy.
[[gnu::always_inline]] constexpr void softmax(Scores<const float> margins, Scores<float> out) {
  constexpr std::size_t kTogether = 64;
  for (std::size_t first = 0; first < margins.rows; first += kTogether) {
    const std::size_t rows = smaller(kTogether, margins.rows - first);
    std::array<float, kTogether> top{};
    std::array<float, kTogether> sum{};
    for (std::size_t i = 0; i < rows; ++i) top[i] = margins.output(0)[first + i];
    for (std::size_t k = 1; k < margins.outputs; ++k) {
      for (std::size_t i = 0; i < rows; ++i) top[i] = larger(top[i], margins.output(k)[first + i]);
    }
    for (std::size_t k = 0; k < margins.outputs; ++k) {
      for (std::size_t i = 0; i < rows; ++i) {
        sum[i] += out.output(k)[first + i] = exact_exp(margins.output(k)[first + i] - top[i]);
      }
    }
    for (std::size_t k = 0; k < margins.outputs; ++k) {
      for (std::size_t i = 0; i < rows; ++i) out.output(k)[first + i] /= sum[i];
    }
  }
}

// Puts each row's outputs in ascending order, so that quantiles never cross.
constexpr void sort_outputs(Scores<float> scores) {
  for (std::size_t i = 0; i < scores.rows; ++i) {
    for (std::size_t k = 1; k < scores.outputs; ++k) {
      const float value = scores.output(k)[i];
      std::size_t at = k;
      for (; at > 0 && value < scores.output(at - 1)[i]; --at)
        scores.output(at)[i] = scores.output(at - 1)[i];
      scores.output(at)[i] = value;
    }
  }
}

// Applies the link function to margins.
[[gnu::always_inline]] constexpr void transform(LinkFunction link, Scores<const float> margins,
                                                Scores<float> out) {
  if (link == LinkFunction::kSoftmax) return softmax(margins, out);
  for (std::size_t k = 0; k < margins.outputs; ++k) {
    const float* const from = margins.output(k);
    float* const to = out.output(k);
    if (link == LinkFunction::kSigmoid) {
      for (std::size_t i = 0; i < margins.rows; ++i) to[i] = sigmoid(from[i]);
    } else if (link == LinkFunction::kExp) {
      for (std::size_t i = 0; i < margins.rows; ++i) to[i] = exact_exp(from[i]);
    } else if (link == LinkFunction::kStep) {
      for (std::size_t i = 0; i < margins.rows; ++i) to[i] = from[i] > 0 ? 1 : 0;
    } else {
      for (std::size_t i = 0; i < margins.rows; ++i) to[i] = from[i];
    }
  }
  if (link == LinkFunction::kSort) sort_outputs(out);
}

// Returns the output with the highest score. A tie goes to the first.
constexpr std::size_t best_output(Scores<const float> scores, std::size_t row) {
  std::size_t best = 0;
  for (std::size_t k = 1; k < scores.outputs; ++k) {
    if (scores.output(k)[row] > scores.output(best)[row]) best = k;
  }
  return best;
}

}  // namespace treering
