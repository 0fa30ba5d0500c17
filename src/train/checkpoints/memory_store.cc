#include "train/checkpoints/memory_store.h"

#include "train/checkpoints/identity.h"

namespace treering {
namespace {

struct Entry {
  RoundRecord record;
  // Only the first entry has these.
  std::vector<Setting> identity;
  TrainingPlan plan;
  std::vector<std::string> custom_names;
  bool may_have_run_away = false;

  auto fields() { return std::tie(record, identity, plan, custom_names, may_have_run_away); }
};

Bytes entry_of(const RunHeader& header, std::span<const RoundRecord> rounds, std::size_t round,
               bool may_have_run_away) {
  if (round > 0) return encode(Entry{rounds[round]});
  return encode(
      Entry{rounds[0], header.identity, header.plan, header.custom_names, may_have_run_away});
}

}  // namespace

std::vector<Bytes> entries_of(const SavedRun& run) {
  std::vector<Bytes> entries;
  entries.reserve(run.records.size());
  for (std::size_t round = 0; round < run.records.size(); ++round)
    entries.push_back(entry_of(run.header, run.records, round, run.may_have_run_away));
  return entries;
}

void add_entry(std::optional<SavedRun>& run, const Bytes& entry) {
  auto [record, identity, plan, custom_names, may_have_run_away] = decode<Entry>(entry);
  if (!run) {
    run = {.header = {std::move(identity), std::move(plan), std::move(custom_names)},
           .may_have_run_away = may_have_run_away};
  }
  run->records.push_back(std::move(record));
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
    added_.push_back(entry_of(header, rounds, round, false));
}

}  // namespace treering
