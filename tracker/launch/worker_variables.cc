#include "tracker/launch/worker_variables.h"

#include <unistd.h>

#include <algorithm>
#include <array>

namespace treering {
namespace {

bool is_passed_on(std::string_view entry) {
  constexpr std::array kStarts = {"TREERING_",
                                  "NCCL_",
                                  "OMP_",
                                  "PATH=",
                                  "LD_LIBRARY_PATH=",
                                  "PYTHONPATH=",
                                  "PYTHONUNBUFFERED=",
                                  "VIRTUAL_ENV=",
                                  "CONDA_PREFIX="};
  // TREERING_ADVERTISE is the address of one host, so it would be wrong on the others.
  return !entry.starts_with("TREERING_ADVERTISE=") &&
         std::ranges::any_of(kStarts, [&](const char* start) { return entry.starts_with(start); });
}

}  // namespace

Environment job_variables(const LaunchOptions& options, const Address& tracker,
                          const std::string& token) {
  Environment variables = options.variables;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (is_passed_on(text)) variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  // Histograms are large messages, for which NCCL's ring algorithm moves the fewest bytes.
  if (variables["NCCL_ALGO"].empty()) variables["NCCL_ALGO"] = "Ring";
  variables["DMLC_TRACKER_URI"] = tracker.host;
  variables["DMLC_TRACKER_PORT"] = std::to_string(tracker.port);
  variables["DMLC_NUM_WORKER"] = std::to_string(options.job.workers);
  variables["DMLC_ROLE"] = "worker";
  variables["TREERING_TOKEN"] = token;
  variables["TREERING_LAUNCHED"] = "1";
  if (!options.folder.empty()) variables["PWD"] = options.folder;
  return variables;
}

Environment task_variables(Environment variables, const LaunchOptions& options, std::uint32_t task,
                           std::uint32_t attempt) {
  variables["DMLC_TASK_ID"] = std::to_string(task);
  variables["DMLC_NUM_ATTEMPT"] = std::to_string(attempt);
  if (!options.gpus.empty()) variables["TREERING_GPUS"] = std::to_string(options.gpus[task]);
  return variables;
}

}  // namespace treering
