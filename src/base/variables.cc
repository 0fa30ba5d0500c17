#include "base/variables.h"

#include <fstream>

#include "base/system.h"

namespace treering {

Variables Variables::of_process(pid_t process) {
  Variables variables;
  variables.other_ = process;
  std::ifstream entries(fmt::format("/proc/{}/environ", process));
  for (std::string entry; std::getline(entries, entry, '\0');) {
    const std::size_t equals = entry.find('=');
    if (equals != std::string::npos)
      variables.settings_[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  return variables;
}

std::optional<std::string> Variables::text(const char* name) const {
  const auto given = settings_.find(name);
  if (given == settings_.end()) return other_ ? std::nullopt : environment_variable(name);
  return given->second.empty() ? std::nullopt : std::optional(given->second);
}

std::optional<double> Variables::seconds(const char* name) const {
  const auto value = number<double>(name);
  if (!value || (*value > 0 && *value <= kMaxTimeout)) return value;
  refuse("{} must be above 0 and at most {:g} seconds", name, kMaxTimeout);
}

}  // namespace treering
