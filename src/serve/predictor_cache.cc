#include "serve/predictor_cache.h"

#include <algorithm>
#include <tuple>

namespace treering {
namespace {

// Three entries let a caller alternate between values, margins and contributions.
constexpr std::size_t kMostKept = 3;

auto key_of(const PredictOptions& options) {
  return std::tie(options.kind, options.rounds.begin, options.rounds.end, options.approximate,
                  options.gpus.wanted, options.gpus.count, options.gpus.first);
}

}  // namespace

std::shared_ptr<const ModelPredictor> PredictorCache::get(const Model& model,
                                                          const PredictOptions& options) {
  // The CPU's SHAP tables are not cached: they are larger than the model, and quick to rebuild.
  if (is_explanation(options.kind) && !options.gpus.wanted)
    return std::make_shared<const ModelPredictor>(model, options);
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return key_of(entry.options) == key_of(options); });
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
  } else {
    if (entries_.size() == kMostKept) entries_.pop_back();
    entries_.push_front({options, std::make_shared<const ModelPredictor>(model, options)});
  }
  return entries_.front().predictor;
}

}  // namespace treering
