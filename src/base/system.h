#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace treering {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

inline constexpr double kMaxTimeout = 1e7;  // seconds

inline double seconds_between(Clock::time_point start, Clock::time_point end = Clock::now()) {
  return Seconds(end - start).count();
}

inline Clock::duration to_duration(double seconds) {
  return std::chrono::duration_cast<Clock::duration>(Seconds(seconds));
}

std::string_view version();
// "GNU 12.2.0, Release"
std::string_view build_options();
std::string host_name();

// Returns false, with errno set, if not all of the text was written.
bool write_all(int fd, std::string_view text);

// An empty variable counts as unset.
std::optional<std::string> environment_variable(const char* name);

}  // namespace treering
