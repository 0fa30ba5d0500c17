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

  std::optional<SavedRun> load() const;

  // Takes those of the rounds so far that are new to it, and does not wait for the tracker. If it
  // holds other rounds in their places, these start a new version, which hides the old one.
  void append(const RunHeader& header, std::span<const RoundRecord> rounds);

 private:
  std::size_t latest_version(const JobArchive& archive) const;
  std::string topic_of(std::size_t version) const;

  Session& session_;
  std::string topic_;
  std::size_t taken_ = 0;  // rounds that the latest version is known to share with this training
  bool is_full_ = false;
};

}  // namespace treering
