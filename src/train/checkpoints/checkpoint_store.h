#pragma once

#include <memory>
#include <thread>

#include "base/system.h"
#include "train/checkpoints/round_store.h"
#include "train/checkpoints/storage.h"

namespace treering {

// A RoundStore that writes to a Storage on a thread of its own, so that no round waits for it. The
// leader saves every few seconds. A save that fails is a warning, and the next one has its rounds.
class CheckpointStore : public RoundStore {
 public:
  // A save that has taken longer than `patience` is taken to hang, and nothing waits for it.
  CheckpointStore(std::unique_ptr<Storage> storage, Seconds patience, Warn warn);
  CheckpointStore(const CheckpointStore&) = delete;
  CheckpointStore& operator=(const CheckpointStore&) = delete;
  ~CheckpointStore() override;

  void claim(std::uint64_t job) override;
  std::optional<SavedRun> load(const std::vector<Setting>& identity) override;
  void append(const RunHeader& header, std::span<const RoundRecord> rounds,
              bool is_leader) override;
  void flush() override;
  std::string name() const override;

 private:
  struct Saver;

  void report_failure();

  Warn warn_;
  std::size_t appended_ = 0;
  std::shared_ptr<Saver> saver_;  // shared with the thread, which outlives this if it hangs
  std::thread thread_;
};

}  // namespace treering
