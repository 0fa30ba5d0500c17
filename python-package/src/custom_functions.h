#pragma once

// Calls a user's objective or metric, for `train` and for a Booster's single rounds. The caller
// holds the GIL.

#include <string>
#include <tuple>
#include <vector>

#include "bindings.h"
#include "learn/device.h"
#include "train/evaluate.h"

namespace treering::python {

using Sets = std::vector<std::pair<std::string, Table>>;
using ScoreList = std::vector<std::tuple<std::size_t, std::string, double>>;

std::vector<NamedTable> named(Sets sets);
ScoreList as_list(std::span<const SetScore> scores);

// `function(margins)` returns gradients and hessians. All three are rows by outputs, as a NumPy
// array or a GpuArray.
CustomGradients call_objective(nb::handle function, const SharedValues& margins,
                               std::size_t outputs);

// `function(set, predictions, all_rows)`. In a job of one, `all_rows` is None. With `as_class`, it
// gets the likeliest class of each row, as XGBoost's metrics do under multi:softmax.
std::vector<NamedScore> call_metric(nb::handle function, std::size_t set,
                                    Scores<const float> predictions, const Table* annotations,
                                    bool as_class);

}  // namespace treering::python
