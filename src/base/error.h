#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <exception>
#include <string>
#include <tuple>
#include <utility>

#include "treering/error.h"

namespace treering {

inline constexpr int kExitFailed = 1;
inline constexpr int kExitWrongInput = 2;
inline constexpr int kExitAfterSignal = 128;

template <class Exception = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Exception(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  fail<InputError>(format, std::forward<Args>(args)...);
}

std::string system_message(int code = errno);

// What the user is told about an exception, and the exit status that goes with it.
struct Failure {
  int status = kExitFailed;
  std::string message;

  auto fields() { return std::tie(status, message); }
  [[noreturn]] void raise() const;
};

Failure describe(const std::exception& error);

}  // namespace treering
