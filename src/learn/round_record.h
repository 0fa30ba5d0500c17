#pragma once

// The state that a training must keep. Margins, scores and the model follow from it and the rows.

#include <cstdint>
#include <optional>
#include <tuple>
#include <vector>

#include "base/setting.h"
#include "binning/bin_layout.h"
#include "model/model.h"

namespace treering {

// What the workers work out together before the first round.
struct TrainingPlan {
  std::vector<SetTotals> totals;
  std::vector<float> base_score;
  BinLayout layout;

  auto fields() { return std::tie(totals, base_score, layout); }
};

// The result of one boosting round. Every worker holds every record.
struct RoundRecord {
  std::vector<Tree> trees;
  // The built-in metrics set by set, and then the custom metric's scores set by set.
  std::vector<double> scores;
  // Those of the round's `Params::shared_settings` that differ from the training's first ones.
  std::vector<Setting> changed_params;
  // Of a custom objective's gradients; see ObjectiveCalls. Checkpoints leave it out, since another
  // job's hosts may round differently.
  std::optional<std::uint64_t> gradient_checksum;

  auto fields() { return std::tie(trees, scores, changed_params, gradient_checksum); }
};

}  // namespace treering
