#include "cli/predict/result_columns.h"

#include <fmt/format.h>

#include <numeric>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "cli/predict/result_writer.h"

namespace treering {
namespace {

// "" for a model of one output, and otherwise "_" and the class's name or the output's number.
std::string suffix_of(const Model& model, std::size_t output, std::size_t outputs) {
  if (outputs == 1) return "";
  const std::vector<std::string>& classes = model.schema.classes;
  return "_" + (classes.size() == outputs ? classes[output] : std::to_string(output));
}

std::vector<std::string> contribution_columns(const Model& model, const ExplanationOrder& order) {
  const std::size_t features = model.schema.features;
  std::vector<float> places(features + 1);
  std::iota(places.begin(), places.end(), 0.0F);
  order.rearrange(places);
  std::vector<std::string> names;
  for (std::size_t output = 0; output < model.outputs(); ++output) {
    for (const float place : places) {
      const auto feature = static_cast<std::uint32_t>(place);
      names.push_back((feature < features ? "shap_" + model.schema.name_of(feature) : "bias") +
                      suffix_of(model, output, model.outputs()));
    }
  }
  return names;
}

}  // namespace

std::vector<std::string> ResultShape::names() const {
  std::vector<std::string> all = kept;
  all.insert(all.end(), results.begin(), results.end());
  std::set<std::string_view> seen;
  for (const std::string& name : all) {
    if (!seen.insert(name).second)
      refuse("the output would have two columns named {}; keep it once, or rename it", quote(name));
  }
  return all;
}

std::vector<std::string> result_columns(const Model& model, PredictionKind kind, std::size_t width,
                                        const ExplanationOrder& order) {
  if (kind == PredictionKind::kContributions) return contribution_columns(model, order);
  std::vector<std::string> names;
  names.reserve(width);
  for (std::size_t i = 0; i < width; ++i) {
    names.push_back(kind == PredictionKind::kLeaf ? fmt::format("leaf_{}", i)
                                                  : "prediction" + suffix_of(model, i, width));
  }
  return names;
}

}  // namespace treering
