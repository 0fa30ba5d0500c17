#pragma once

#include <string>
#include <vector>

#include "model/model.h"
#include "serve/explanation_order.h"

namespace treering {

// Returns the names of the `width` values that `treering predict` writes for a row.
std::vector<std::string> result_columns(const Model& model, PredictionKind kind, std::size_t width,
                                        const ExplanationOrder& order);

}  // namespace treering
