#pragma once

#include <memory>
#include <set>

#include "train/checkpoints/round_store.h"
#include "train/checkpoints/segment.h"
#include "train/checkpoints/storage.h"

namespace treering {

// Keeps the segments in a Storage in step with one worker's rounds. Each save starts from a fresh
// listing, since the job's other workers may write there too, and a user may remove files.
class CheckpointFiles {
 public:
  explicit CheckpointFiles(Storage& storage) : storage_(storage) {}

  // As `RoundStore::load`, before any `add`. It changes no file, so all workers find the same.
  // The first save removes a file of the older format, so add all of its rounds that are wanted.
  std::optional<SavedRun> load(const std::vector<Setting>& identity, const RoundStore::Warn& warn);

  // Takes the run's next round, as `encode_round` gives it.
  void add(std::string round) { log_.set(added_++, std::move(round)); }

  bool is_saved() { return rounds_saved(segments()) == log_.size(); }

  // Writes one segment with the rounds that the storage lacks, and removes the files it replaces.
  void save();

 private:
  struct Segment : StoredFile {
    Range rounds;
  };

  std::vector<Segment> segments();  // by first round, and the longest first
  bool is_in_log(const Segment& segment) const;
  std::size_t rounds_saved(std::span<const Segment> segments) const;
  std::optional<SavedRun> load_segments();
  std::optional<SavedRun> load_older_format();

  Storage& storage_;
  RoundLog log_;  // with the loaded rounds, which may be more than this run was asked for
  std::size_t added_ = 0;
  std::set<std::string> loaded_;  // the files that `load` found, until the first save
  std::set<std::string> torn_;    // some of those
  std::size_t saves_ = 0;
  std::size_t unmerged_from_ = SIZE_MAX;  // the first round written since the last merge
};

}  // namespace treering
