#include "learn/metrics/metric_spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace treering {
namespace {

constexpr std::array<std::string_view, 22> kNames = {"rmse",
                                                     "mae",
                                                     "logloss",
                                                     "error",
                                                     "mlogloss",
                                                     "merror",
                                                     "rmsle",
                                                     "mape",
                                                     "mphe",
                                                     "quantile",
                                                     "poisson-nloglik",
                                                     "gamma-nloglik",
                                                     "gamma-deviance",
                                                     "tweedie-nloglik",
                                                     "aft-nloglik",
                                                     "interval-regression-accuracy",
                                                     "",
                                                     "auc",
                                                     "aucpr",
                                                     "ndcg",
                                                     "map",
                                                     "pre"};
static_assert(kNames.size() == static_cast<std::size_t>(Metric::kPrecision) + 1);

// Returns what is wrong with the metric's "@" or "-" suffix, or "" if nothing is.
std::string_view fault_of(const MetricSpec& metric) {
  if (metric.kind == Metric::kTweedie) {
    return metric.at > 1.0F && metric.at < 2.0F
               ? ""
               : "needs a power above 1 and below 2, as in tweedie-nloglik@1.5";
  }
  if (metric.minus && !metric.is_over_queries()) return "takes no '-'";
  if (!metric.at) return "";
  const float at = *metric.at;
  if (metric.is_over_queries()) {
    return at >= 1 && at <= 1e7F && at == std::floor(at)
               ? ""
               : "needs a whole number from 1 to 10,000,000 after '@'";
  }
  if (metric.kind != Metric::kError) return "takes no '@'";
  return std::isfinite(at) ? "" : "needs a number after '@'";
}

}  // namespace

MetricSpec MetricSpec::parse(std::string_view text) {
  MetricSpec metric{.minus = text.ends_with('-')};
  const std::string_view rest = text.substr(0, text.size() - (metric.minus ? 1 : 0));
  const std::size_t at = rest.find('@');
  const auto* const found = std::ranges::find(kNames, rest.substr(0, at));
  if (found == kNames.end() || found->empty()) {
    const std::string_view near = nearest_word(rest.substr(0, at), kNames);
    refuse("eval_metric={} is not supported; {}use one of {}", printable(text),
           near.empty() ? "" : fmt::format("did you mean {}? Otherwise ", near), all_names());
  }
  metric.kind = static_cast<Metric>(found - kNames.begin());
  if (at != std::string_view::npos) metric.at = parse_as<float>(rest.substr(at + 1)).value_or(NAN);
  if (const std::string_view fault = fault_of(metric); !fault.empty()) {
    refuse("eval_metric is {}, but {} {}", quote(text), *found, fault);
  }
  if (metric.kind == Metric::kError && metric.at == 0.5F) metric.at.reset();
  return metric;
}

std::string MetricSpec::all_names() {
  std::string names;
  for (const std::string_view name : kNames) {
    if (!name.empty()) names += fmt::format("{}{}", names.empty() ? "" : ", ", name);
  }
  return names;
}

std::string MetricSpec::name() const {
  return fmt::format("{}{}{}", kNames[static_cast<std::size_t>(kind)],
                     at ? fmt::format("@{}", *at) : "", minus ? "-" : "");
}

}  // namespace treering
