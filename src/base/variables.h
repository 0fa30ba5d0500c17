#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/text.h"

namespace treering {

// The environment, under a program's own settings. A setting wins over the variable of its name,
// and an empty one hides it.
class Variables {
 public:
  using Settings = std::map<std::string, std::string>;

  explicit Variables(Settings settings = {}) : settings_(std::move(settings)) {}

  // As another process has them: nothing comes from this one's environment.
  static Variables of_process(pid_t process);

  // That process, or none for this one.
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

  // Above 0.
  std::optional<double> seconds(const char* name) const;

 private:
  Settings settings_;
  std::optional<pid_t> other_;
};

}  // namespace treering
