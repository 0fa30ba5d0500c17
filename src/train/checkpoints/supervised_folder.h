#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/serial.h"
#include "train/checkpoints/checkpoint_folder.h"
#include "train/stop_signals.h"

namespace treering {

// A checkpoint folder in a process that does not train, such as Dask's client. The rounds travel to
// and from the workers as a MemoryStore's entries, so the workers need not see the folder. It is
// locked through all attempts of the training, and a stop signal saves it.
class SupervisedFolder {
 public:
  explicit SupervisedFolder(const std::string& path);

  // What the folder held. The workers check that it belongs to their training.
  std::vector<Bytes> take_entries() { return std::move(found_); }

  // Takes the workers' next entries. They begin with round 0, whatever the folder held.
  void append(const std::vector<Bytes>& entries);

  // Saves the rounds and unlocks the folder. No other call may follow.
  void close();

 private:
  std::optional<CheckpointFolder> folder_;
  std::optional<BeforeStopping> on_signal_;
  std::vector<Bytes> found_;
  std::optional<SavedRun> run_;
};

}  // namespace treering
