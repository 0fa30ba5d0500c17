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
  // Earlier jobs have left `done` entries. At least one worker is given them, as `earlier`. The
  // first job may be given the entries of a folder instead, with `done` 0 and the folder's name.
  MemoryStore(std::vector<Bytes> earlier, std::size_t done, std::string name)
      : earlier_(std::move(earlier)), done_(done), name_(std::move(name)) {}

  // The entries from round `first` on, which is at least `done`. Any thread may call it.
  std::vector<Bytes> entries_from(std::size_t first) const;

  void claim(std::uint64_t /*job*/) override {}
  std::optional<SavedRun> load(const std::vector<Setting>& identity) override;
  void append(const RunHeader& header, std::span<const RoundRecord> rounds,
              bool is_leader) override;
  void flush() override {}
  std::string name() const override { return name_; }

 private:
  std::vector<Bytes> earlier_;
  const std::size_t done_;
  const std::string name_;
  mutable std::mutex mutex_;
  std::vector<Bytes> added_;
};

// An entry is a run of one round. Only the first has the header.
Bytes entry_of(const RunHeader& header, std::span<const RoundRecord> rounds, std::size_t round,
               bool may_have_run_away = false);

std::vector<Bytes> entries_of(const SavedRun& run);

// Adds the next entry's round. The first entry makes the run.
void add_entry(std::optional<SavedRun>& run, const Bytes& entry);

}  // namespace treering
