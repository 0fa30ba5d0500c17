#pragma once

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <random>
#include <string>
#include <vector>

#include "dataset/dataset.h"
#include "learn/params/params.h"

namespace treering {

// A seeded table for the objectives and metrics that depend on the order of predictions.
struct RankedRows {
  static constexpr std::uint32_t kFeatures = 2;

  struct Shape {
    std::vector<std::uint32_t> groups;  // their sizes
    bool queries = false;               // if not, groups are only where workers' shares may end
    std::uint32_t grades = 2;           // labels are whole numbers below this
    std::size_t targets = 1;
    bool weighted = false;
    // Base margins take this many values, so it sets the number of ties. With 0 there are none.
    std::uint32_t margin_levels = 0;
  };

  // `settings` are such as "objective=rank:map".
  RankedRows(Shape its_shape, const std::vector<std::string>& settings)
      : shape(std::move(its_shape)) {
    params.max_depth = 2;
    params.max_bin = 8;
    params.min_child_weight = 0;
    for (const std::string& setting : settings) {
      const std::size_t equals = setting.find('=');
      params.set(setting.substr(0, equals), setting.substr(equals + 1));
    }
    std::mt19937 random(static_cast<std::uint32_t>(shape.groups.size()));
    const auto below = [&](std::uint32_t limit) { return static_cast<float>(random() % limit); };
    outputs =
        std::max({shape.targets, std::size_t{params.num_class}, params.quantile_alpha.size()});
    for (const std::uint32_t size : shape.groups) {
      starts.push_back(starts.back() + size);
      const float weight = starts.size() == 2 ? 1 : below(4) * 0.7F;
      for (std::uint32_t i = 0; i < size; ++i) {
        for (std::uint32_t feature = 0; feature < kFeatures; ++feature) values.push_back(below(8));
        for (std::size_t target = 0; target < shape.targets; ++target) {
          const float share = (values.back() + below(9)) / 16;
          labels.push_back(std::floor(share * static_cast<float>(shape.grades)));
        }
        weights.push_back(shape.queries || starts.back() == size ? weight : below(4) * 0.7F);
        for (std::size_t k = 0; shape.margin_levels > 0 && k < outputs; ++k)
          margins.push_back(below(shape.margin_levels) / static_cast<float>(shape.margin_levels));
      }
    }
  }

  // The groups for which `is_own(index)` holds, as both the training and the validation set.
  template <class IsOwn>
  TrainingData share(IsOwn is_own) const {
    Dataset data;
    data.targets = shape.targets;
    std::vector<std::size_t> own;
    if (shape.queries) data.query_starts = {0};
    for (std::size_t group = 0; group < shape.groups.size(); ++group) {
      if (!is_own(group)) continue;
      data.add(
          {starts[group], {shape.groups[group], &values[starts[group] * kFeatures], kFeatures}});
      for (std::size_t row = starts[group]; row < starts[group + 1]; ++row) own.push_back(row);
      if (shape.queries) data.query_starts.push_back(static_cast<std::uint32_t>(own.size()));
    }
    const auto columns_of = [&](const std::vector<float>& table) {
      const std::size_t width = table.size() / starts.back();
      std::vector<float> columns;
      for (std::size_t column = 0; column < width; ++column) {
        for (const std::size_t row : own) columns.push_back(table[row * width + column]);
      }
      return columns;
    };
    data.labels = columns_of(labels);
    data.base_margins = columns_of(margins);
    if (shape.weighted) data.weights = columns_of(weights);
    // So that one worker can have no weights while others do.
    if (std::ranges::all_of(data.weights, [](float weight) { return weight == 1; }))
      data.weights = {};
    return {{.features = kFeatures}, {data, data}};
  }

  Shape shape;
  Params params;
  std::size_t outputs = 1;
  std::vector<std::size_t> starts = {0};
  // All four are row by row.
  std::vector<float> values;
  std::vector<float> labels;
  std::vector<float> weights;
  std::vector<float> margins;
};

}  // namespace treering
