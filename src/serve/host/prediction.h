#pragma once

// The kinds of prediction, and how margins become predictions on the CPU and on a GPU.

#include <cstddef>
#include <cstdint>

#include "model/objective.h"

namespace treering {

// The shape of one row's result. Contributions and interactions have the bias as a last feature.
enum class PredictionKind : std::uint8_t {
  kValue,          // [output]; under multi:softmax, the likeliest class alone
  kMargin,         // [output]
  kClass,          // the likeliest class; with several targets, 0 or 1 for each
  kLeaf,           // [tree]
  kContributions,  // [output][feature]
  kInteractions,   // [output][feature][feature]
};

constexpr bool is_explanation(PredictionKind kind) {
  return kind == PredictionKind::kContributions || kind == PredictionKind::kInteractions;
}

struct OutputRule {
  LinkFunction link = LinkFunction::kIdentity;
  bool picks_class = false;  // if true, a row's result is the index of its highest score
  bool binary = false;       // if true, a score becomes 1 if above `middle`, and else 0
  float middle = 0;

  constexpr bool keeps_margins() const {
    return link == LinkFunction::kIdentity && !picks_class && !binary;
  }

  // Fills `out` row by row. `scores` is scratch space. For a single row, all three may alias.
  [[gnu::always_inline]] constexpr void apply(Scores<const float> margins, Scores<float> scores,
                                              float* out) const {
    transform(link, margins, scores);
    for (std::size_t row = 0; row < scores.rows; ++row) {
      if (picks_class) {
        out[row] = static_cast<float>(best_output(scores.view(), row));
        continue;
      }
      for (std::size_t k = 0; k < scores.outputs; ++k) {
        const float score = scores.output(k)[row];
        out[row * scores.outputs + k] = binary ? static_cast<float>(score > middle) : score;
      }
    }
  }
};

}  // namespace treering
