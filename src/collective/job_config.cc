#include "collective/job_config.h"

#include "base/system.h"
#include "base/text.h"

namespace treering {
namespace {

template <class T>
std::optional<T> number_from(const char* name) {
  const auto text = environment_variable(name);
  if (!text) return std::nullopt;
  const auto number = parse_as<T>(*text);
  if (!number) refuse("{} is {}, which is not a valid number for it", name, quote(*text));
  return number;
}

template <class T>
T required(const char* name) {
  const auto number = number_from<T>(name);
  if (!number) refuse("DMLC_TRACKER_URI is set, so {} must be set too", name);
  return *number;
}

}  // namespace

double seconds_from_environment(const char* name, double otherwise) {
  const double seconds = number_from<double>(name).value_or(otherwise);
  if (seconds > 0 && seconds <= kMaxTimeout) return seconds;
  refuse("{} must be above 0 and at most {:g} seconds", name, kMaxTimeout);
}

std::optional<JobConfig> JobConfig::from_environment() {
  const auto host = environment_variable("DMLC_TRACKER_URI");
  if (!host) return std::nullopt;
  JobConfig config{.tracker = {*host, required<std::uint16_t>("DMLC_TRACKER_PORT")},
                   .token = Token::from_environment(),
                   .task = required<std::uint32_t>("DMLC_TASK_ID"),
                   .attempt = number_from<std::uint32_t>("DMLC_NUM_ATTEMPT").value_or(0),
                   .workers = number_from<std::uint32_t>("DMLC_NUM_WORKER").value_or(0)};
  config.connect_timeout = seconds_from_environment("TREERING_TIMEOUT", config.connect_timeout);
  config.stall_timeout = seconds_from_environment("TREERING_STALL_TIMEOUT", config.stall_timeout);
  config.log_limit = number_from<std::uint64_t>("TREERING_LOG_LIMIT").value_or(config.log_limit);
  return config;
}

}  // namespace treering
