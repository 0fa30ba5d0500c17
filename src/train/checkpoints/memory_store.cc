#include "train/checkpoints/memory_store.h"

#include "train/checkpoints/checkpoint_fit.h"

namespace treering {

Bytes entry_of(const RunHeader& header, std::span<const RoundRecord> rounds, std::size_t round,
               bool may_have_run_away) {
  return encode(SavedRun{round == 0 ? header : RunHeader{}, {rounds[round]}, may_have_run_away});
}

std::vector<Bytes> entries_of(const SavedRun& run) {
  std::vector<Bytes> entries;
  entries.reserve(run.records.size());
  for (std::size_t round = 0; round < run.records.size(); ++round)
    entries.push_back(entry_of(run.header, run.records, round, run.may_have_run_away));
  return entries;
}

void add_entry(std::optional<SavedRun>& run, const Bytes& entry) {
  auto next = decode<SavedRun>(entry);
  if (run) return run->records.push_back(std::move(next.records.at(0)));
  run = std::move(next);
}

std::vector<Bytes> MemoryStore::entries_from(std::size_t first) const {
  const std::scoped_lock lock(mutex_);
  const std::size_t skipped = std::min(first - done_, added_.size());
  return {added_.begin() + static_cast<std::ptrdiff_t>(skipped), added_.end()};
}

std::optional<SavedRun> MemoryStore::load(const std::vector<Setting>& identity) {
  std::optional<SavedRun> saved;
  for (const Bytes& entry : earlier_) add_entry(saved, entry);
  if (saved) require_identity(saved->header.identity, identity, name_);
  return saved;
}

void MemoryStore::append(const RunHeader& header, std::span<const RoundRecord> rounds,
                         bool /*is_leader*/) {
  const std::scoped_lock lock(mutex_);
  for (std::size_t round = done_ + added_.size(); round < rounds.size(); ++round)
    added_.push_back(entry_of(header, rounds, round));
}

}  // namespace treering
