#include "custom_functions.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "gpu/device_array.h"

namespace treering::python {
namespace {

// Rows by outputs.
using Columns = nb::ndarray<const float, nb::ndim<2>, nb::device::cpu>;

// A copy, row by row, which the user's function may keep or change.
nb::ndarray<nb::numpy, float> to_array(Scores<const float> scores) {
  std::vector<float> values(scores.rows * scores.outputs);
  for (std::size_t k = 0; k < scores.outputs; ++k) {
    for (std::size_t i = 0; i < scores.rows; ++i)
      values[i * scores.outputs + k] = scores.output(k)[i];
  }
  return owning_array<nb::ndarray<nb::numpy, float>>(std::move(values),
                                                     {scores.rows, scores.outputs});
}

// Rows by outputs, as a NumPy array or a GpuArray.
nb::object by_row(const SharedValues& margins, std::size_t rows, std::size_t outputs) {
  std::optional<gpu::DeviceArray> on_gpu = gpu::array_of(margins);
  if (!on_gpu) return nb::cast(to_array({margins.data(), rows, outputs, rows}));
  on_gpu->set_shape({outputs, rows});
  const gpu::DeviceArray turned = on_gpu->transposed();
  return nb::cast(outputs == 1 ? turned : gpu::join_rows({&turned, 1}, gpu::ArrayOrder::kByRow));
}

// The inverse of `by_row`.
SharedValues by_output(nb::handle given, std::size_t rows, std::size_t outputs) {
  const auto require_shape = [&](std::size_t its_rows, std::size_t its_outputs) {
    if (its_rows != rows || its_outputs != outputs)
      refuse("the objective's result has the wrong shape");
  };
  if (nb::isinstance<gpu::DeviceArray>(given)) {
    const auto& array = nb::cast<const gpu::DeviceArray&>(given);
    require_shape(array.rows(), array.columns());
    return gpu::device_values(array);
  }
  const auto array = nb::cast<Columns>(given);
  require_shape(array.shape(0), array.shape(1));
  std::vector<float> values(rows * outputs);
  for (std::size_t k = 0; k < outputs; ++k) {
    for (std::size_t i = 0; i < rows; ++i) values[k * rows + i] = array(i, k);
  }
  return values;
}

}  // namespace

std::vector<NamedTable> named(Sets sets) {
  std::vector<NamedTable> tables;
  tables.reserve(sets.size());
  for (auto& [name, table] : sets) tables.push_back({name, std::move(table)});
  return tables;
}

ScoreList as_list(std::span<const SetScore> scores) {
  ScoreList list;
  list.reserve(scores.size());
  for (const auto& [set, metric, value] : scores) list.emplace_back(set, metric, value);
  return list;
}

CustomGradients call_objective(nb::handle function, const SharedValues& margins,
                               std::size_t outputs) {
  const std::size_t rows = margins.size() / outputs;
  const auto [gradients, hessians] =
      nb::cast<std::pair<nb::object, nb::object>>(function(by_row(margins, rows, outputs)));
  return {by_output(gradients, rows, outputs), by_output(hessians, rows, outputs)};
}

std::vector<NamedScore> call_metric(nb::handle function, std::size_t set,
                                    Scores<const float> predictions, const Table* annotations,
                                    bool as_class) {
  std::vector<float> classes;
  if (as_class) {
    for (std::size_t row = 0; row < predictions.rows; ++row)
      classes.push_back(static_cast<float>(best_output(predictions, row)));
    predictions = {classes.data(), classes.size()};
  }
  const nb::object all = annotations == nullptr ? nb::none() : nb::cast(Table(*annotations));
  std::vector<NamedScore> scores;
  for (auto& [name, value] : nb::cast<std::vector<std::pair<std::string, double>>>(
           function(set, to_array(predictions), all))) {
    scores.push_back({std::move(name), value});
  }
  return scores;
}

}  // namespace treering::python
