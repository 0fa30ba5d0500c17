#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "collective/group.h"
#include "collective/job_config.h"
#include "tracker/server/tracker.h"

namespace treering {

// Runs `worker` on one thread for each task, with a real tracker on loopback.
void with_tracker(const TrackerOptions& options, const std::function<void(JobConfig)>& worker);

// For each rank, the machine that it claims to be on. Ranks on different ones use TCP.
using Machines = std::vector<std::uint64_t>;
void run_job(const Machines& machines, const std::function<void(Group&)>& work);

// Runs `work` on one thread for each worker, joined by a real tracker and shared memory. Returns
// each rank's error, which is empty if it had none.
std::vector<std::string> try_job(std::size_t workers, const std::function<void(Group&)>& work,
                                 double stall_timeout = 300);

// Expects no errors.
void run_job(std::size_t workers, const std::function<void(Group&)>& work);

template <class Exception, class Action>
std::string message_of(Action action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

testing::AssertionResult mentions(const std::string& text, const std::vector<std::string>& parts);

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::string path(const std::string& name = "") const { return root_ / name; }
  std::string write(const std::string& name, const std::string& text) const;

 private:
  std::filesystem::path root_;
};

}  // namespace treering
