#pragma once

#include "train/checkpoints/checkpoint_store.h"

namespace treering {

// The store behind `--checkpoint-dir` and `checkpoint_dir=`: a local folder, or a bucket's.
class CheckpointFolder final : public CheckpointStore {
 public:
  // It refuses a folder whose files would be read as part of `data_paths`.
  CheckpointFolder(const std::string& path, Warn warn, std::vector<std::string> data_paths = {});
};

}  // namespace treering
