#include "serve/explanation_order.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "base/text.h"
#include "dataset/tables/table_columns.h"
#include "formats/column_names.h"

namespace treering {

ExplanationOrder::ExplanationOrder(const Model& model, PredictionKind kind, const Table& table,
                                   Naming naming)
    : interactions_(kind == PredictionKind::kInteractions), columns_(table.schema.features) {
  constexpr std::size_t kMaxValuesInRow = 1U << 28;
  if (!is_explanation(kind)) return;
  if (table.rows() > 0) {
    places_ = match_columns(table, model.schema, "the model", naming).sources;
  } else if (columns_ > model.schema.features && !table.open_ended) {
    // With no rows the columns are not matched by name, so only the width matters.
    places_.resize(model.schema.features);
    std::iota(places_.begin(), places_.end(), 0);
  }
  if (!places_.empty() && block_size(columns_) > kMaxValuesInRow / model.outputs()) {
    refuse("the SHAP values of {} would not fit in memory; give only the model's {}",
           count_of(columns_, "column"), count_of(places_.size(), "feature"));
  }
}

ExplanationOrder::ExplanationOrder(const Model& model, PredictionKind kind,
                                   std::vector<std::string> header)
    : interactions_(kind == PredictionKind::kInteractions) {
  const std::vector<std::string>& names = model.schema.names;
  if (!is_explanation(kind) || header.empty() || names.empty()) return;
  respell_as(header, names);
  std::unordered_map<std::string_view, std::size_t> features;
  for (std::size_t i = 0; i < names.size(); ++i) features.emplace(names[i], i);
  places_.resize(names.size());
  for (const std::string& name : header) {
    if (const auto feature = features.extract(name))
      places_[feature.mapped()] = static_cast<std::uint32_t>(columns_++);
  }
  if (columns_ < names.size() || std::ranges::is_sorted(places_)) places_.clear();
}

std::size_t ExplanationOrder::block_size(std::size_t features) const {
  return (features + 1) * (interactions_ ? features + 1 : 1);
}

std::size_t ExplanationOrder::width(std::size_t computed) const {
  return places_.empty() ? computed : computed / block_size(places_.size()) * block_size(columns_);
}

void ExplanationOrder::rearrange(std::span<float> values) const {
  if (places_.empty()) return;
  const std::size_t line = places_.size() + 1;
  const auto place = [&](std::size_t i) { return i < places_.size() ? places_[i] : columns_; };
  std::vector<float> computed(block_size(places_.size()));
  const std::size_t size = block_size(columns_);
  // Work backwards, since a block may grow into the space of the blocks after it.
  for (std::size_t block = values.size() / size; block-- > 0;) {
    std::ranges::copy(values.subspan(block * computed.size(), computed.size()), computed.begin());
    const std::span<float> out = values.subspan(block * size, size);
    std::ranges::fill(out, 0.0F);
    for (std::size_t i = 0; i < computed.size() / line; ++i) {
      const std::size_t start = interactions_ ? place(i) * (columns_ + 1) : 0;
      for (std::size_t j = 0; j < line; ++j) out[start + place(j)] = computed[i * line + j];
    }
  }
}

}  // namespace treering
