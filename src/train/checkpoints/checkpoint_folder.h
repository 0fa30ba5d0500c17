#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "io/file.h"
#include "train/checkpoints/checkpoint_file.h"

namespace treering {

// One worker's use of a folder of checkpoints. All workers hold all rounds, so any of them can save
// at the last moment. Only the leader saves as it goes, on a thread of its own.
class CheckpointFolder final : public RoundStore {
 public:
  // A checkpoint that cannot be written is a warning, and training goes on.
  CheckpointFolder(std::string path, Warn warn);
  CheckpointFolder(const CheckpointFolder&) = delete;
  CheckpointFolder& operator=(const CheckpointFolder&) = delete;
  ~CheckpointFolder() override;

  static std::string file_in(const std::string& folder, std::uint64_t rounds);
  std::string file_for(std::uint64_t rounds) const { return file_in(path_, rounds); }

  void claim(std::uint64_t job) override;
  std::optional<SavedRun> load(const std::vector<Setting>& identity) override;
  void append(const RunHeader& header, std::span<const RoundRecord> rounds,
              bool is_leader) override;
  void flush() override;
  std::string name() const override { return path_; }

 private:
  std::vector<std::uint64_t> rounds_on_disk() const;  // descending
  void make_folder() const;
  void save_regularly();
  void save();

  std::string path_;
  Warn warn_;
  std::optional<Descriptor> lock_;  // empty until it has been tried
  std::mutex saving_;               // taken before `mutex_`

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<CheckpointEncoder> encoder_;
  std::uint64_t tried_ = 0;  // the rounds in the last attempt to save
  bool leads_ = false;
  bool closing_ = false;

  std::thread thread_;
};

}  // namespace treering
