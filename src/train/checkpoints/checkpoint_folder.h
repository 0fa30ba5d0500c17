#pragma once

#include "train/checkpoints/checkpoint_store.h"

namespace treering {

// The store behind `--checkpoint-dir` and `checkpoint_dir=`.
class CheckpointFolder final : public CheckpointStore {
 public:
  CheckpointFolder(const std::string& path, Warn warn);

  // A path like those of its files, for checking that they will not be taken for data.
  static std::string file_in(const std::string& folder, std::uint64_t rounds);
};

}  // namespace treering
