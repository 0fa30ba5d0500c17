#pragma once

#include <string_view>
#include <vector>

#include "model/json.h"
#include "model/model.h"

namespace treering {

// XGBoost before 3.1 takes a list of base scores for 0.5, with no error. A file with such a list
// has this note after its first tree's num_deleted. Those releases then refuse the count and print
// it, while later ones read up to the space.
inline constexpr std::string_view kNeedsNewXgboost =
    " (needs XGBoost 3.1 or later; for older ones, save treering's with_one_base_score())";

// One tree of a model file, with its leaves multiplied by `scale`. A tree whose leaves are vectors
// becomes one tree for each of the model's outputs.
std::vector<Tree> read_tree(const Json& json, const Model& model, std::uint32_t output,
                            float scale);

}  // namespace treering
