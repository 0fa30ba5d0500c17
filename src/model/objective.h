#pragma once

// What a model needs to know of its objective: its name, and how margins become predictions.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/arithmetic.h"

namespace treering {

enum class Objective : std::uint8_t { kSquaredError, kLogistic, kSoftprob, kSoftmax };

inline constexpr std::array<std::string_view, 4> kObjectiveNames = {
    "reg:squarederror", "binary:logistic", "multi:softprob", "multi:softmax"};

constexpr std::string_view name_of(Objective objective) {
  return kObjectiveNames[static_cast<std::size_t>(objective)];
}

constexpr bool is_multiclass(Objective objective) {
  return objective == Objective::kSoftprob || objective == Objective::kSoftmax;
}

// The margin that every row starts from.
constexpr float base_margin(Objective objective, float base_score) {
  if (objective != Objective::kLogistic) return base_score;
  return static_cast<float>(exact_log(base_score / (1.0 - base_score)));
}

// Values for some rows and all outputs. Those of one output lie together.
template <class T>
struct Scores {
  T* data = nullptr;
  std::size_t rows = 0;
  std::size_t outputs = 1;
  std::size_t stride = 0;  // from one output to the next

  constexpr T* output(std::size_t index) const { return data + index * stride; }
  constexpr Scores slice(std::size_t begin, std::size_t count) const {
    return {data + begin, count, outputs, stride};
  }
  constexpr Scores<const T> view() const { return {data, rows, outputs, stride}; }
};

// Always inlined, so that each SIMD target gets a vectorised copy.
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

// Margins to values or probabilities.
[[gnu::always_inline]] constexpr void transform(Objective objective, Scores<const float> margins,
                                                Scores<float> out) {
  if (is_multiclass(objective)) {
    softmax(margins, out);
  } else if (objective == Objective::kLogistic) {
    for (std::size_t i = 0; i < margins.rows; ++i) out.data[i] = sigmoid(margins.data[i]);
  } else {
    for (std::size_t i = 0; i < margins.rows; ++i) out.data[i] = margins.data[i];
  }
}

// The first of the likeliest classes.
constexpr std::size_t best_output(Scores<const float> scores, std::size_t row) {
  std::size_t best = 0;
  for (std::size_t k = 1; k < scores.outputs; ++k) {
    if (scores.output(k)[row] > scores.output(best)[row]) best = k;
  }
  return best;
}

}  // namespace treering
