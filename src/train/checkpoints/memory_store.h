#pragma once

#include <mutex>
#include <vector>

#include "base/serial.h"
#include "train/checkpoints/round_store.h"

namespace treering {

// Rounds as bytes, which a supervisor such as Dask's carries from one job to the next. There is one
// entry for each round. Entries never outlive the supervisor, so their form is no stored format.
class MemoryStore final : public RoundStore {
 public:
  // Earlier jobs have left `done` entries. At least one worker is given them, as `earlier`.
  MemoryStore(std::vector<Bytes> earlier, std::size_t done)
      : earlier_(std::move(earlier)), done_(done) {}

  // The entries from round `first` on, which is at least `done`. Any thread may call it.
  std::vector<Bytes> entries_from(std::size_t first) const;

  void claim(std::uint64_t /*job*/) override {}
  std::optional<SavedRun> load(const std::vector<Setting>& identity) override;
  void append(const RunHeader& header, std::span<const RoundRecord> rounds,
              bool is_leader) override;
  void flush() override {}
  std::string name() const override { return "the supervisor's memory"; }

 private:
  std::vector<Bytes> earlier_;
  const std::size_t done_;
  mutable std::mutex mutex_;
  std::vector<Bytes> added_;
};

}  // namespace treering
