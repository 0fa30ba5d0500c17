#include "collective/variables.h"

#include "base/system.h"
#include "collective/job_config.h"

namespace treering {

std::optional<std::string> Variables::text(const char* name) const {
  const auto given = settings_.find(name);
  if (given == settings_.end()) return inherits_ ? environment_variable(name) : std::nullopt;
  return given->second.empty() ? std::nullopt : std::optional(given->second);
}

std::optional<double> Variables::seconds(const char* name) const {
  const auto value = number<double>(name);
  if (!value || (*value > 0 && *value <= kMaxTimeout)) return value;
  refuse("{} must be above 0 and at most {:g} seconds", name, kMaxTimeout);
}

double seconds_from_environment(const char* name, double otherwise) {
  return Variables().seconds(name).value_or(otherwise);
}

}  // namespace treering
