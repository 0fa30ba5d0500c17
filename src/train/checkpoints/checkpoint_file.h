#pragma once

// The bytes of a checkpoint on disk. docs/fault-tolerance.md has the format.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "train/checkpoints/round_store.h"

namespace treering {

// Encodes each round once, however many checkpoints it is in.
class CheckpointEncoder {
 public:
  CheckpointEncoder(const std::vector<Setting>& identity, const TrainingPlan& plan);

  void add(const RoundRecord& record);
  std::uint64_t rounds() const { return rounds_; }
  std::string file() const;

 private:
  std::string head_;
  std::string records_;
  std::uint64_t rounds_ = 0;
};

[[noreturn]] void refuse_checkpoint(const std::string& path, std::string_view problem);

// Nothing if the file is torn. Refuses a whole one of a later format, or that contradicts itself.
std::optional<SavedRun> parse_checkpoint(std::string_view file, const std::string& path);

}  // namespace treering
