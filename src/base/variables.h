#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/text.h"

namespace treering {

// Environment variables, with overrides from the calling program. A setting overrides the variable
// of the same name, and an empty setting hides it.
class Variables {
 public:
  using Settings = std::map<std::string, std::string>;

  explicit Variables(Settings settings = {}) : settings_(std::move(settings)) {}

  // The variables of another process. Nothing comes from this process's environment.
  static Variables of_process(pid_t process);

  // The process given to `of_process`, if any.
  std::optional<pid_t> other_process() const { return other_; }

  std::optional<std::string> text(const char* name) const;
  bool is_setting(const char* name) const { return settings_.contains(name); }

  template <class T>
  std::optional<T> number(const char* name) const {
    const auto value = text(name);
    if (!value) return std::nullopt;
    const auto parsed = parse_as<T>(*value);
    if (!parsed) refuse("{} is {}, which is not a valid number for it", name, quote(*value));
    return parsed;
  }

  template <class T>
  T required(const char* name, const char* because_of) const {
    const auto value = number<T>(name);
    if (!value) refuse("{} is set, so {} must be set too", because_of, name);
    return *value;
  }

  // A duration, which must be above 0.
  std::optional<double> seconds(const char* name) const;

 private:
  Settings settings_;
  std::optional<pid_t> other_;
};

}  // namespace treering
