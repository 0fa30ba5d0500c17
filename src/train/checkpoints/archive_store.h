#pragma once

#include <string>

#include "collective/session.h"
#include "train/checkpoints/round_store.h"

namespace treering {

// A training's rounds in the job's archive, where they outlive all workers but not the job. It does
// nothing on other ranks than 0.
class ArchiveStore {
 public:
  // `training` tells the job's trainings apart. Each identity has rounds of its own.
  ArchiveStore(Session& session, const std::string& training, const std::vector<Setting>& identity);

  // Returns the rounds, if there are more than `held`.
  std::optional<SavedRun> load(std::size_t held) const;

  // Takes those of the rounds so far that are new to it, and does not wait for the tracker.
  void append(const RunHeader& header, std::span<const RoundRecord> rounds);

 private:
  Session& session_;
  std::string topic_;
  bool is_full_ = false;
};

}  // namespace treering
