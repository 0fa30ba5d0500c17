#include "train/checkpoints/memory_store.h"

#include "base/error.h"

namespace treering {
namespace {

struct Entry {
  RoundRecord record;
  // Only the first entry has these.
  std::vector<Setting> identity;
  TrainingPlan plan;
  std::vector<std::string> custom_names;

  auto fields() { return std::tie(record, identity, plan, custom_names); }
};

}  // namespace

std::vector<Bytes> MemoryStore::entries_from(std::size_t first) const {
  const std::scoped_lock lock(mutex_);
  const std::size_t skipped = std::min(first - done_, added_.size());
  return {added_.begin() + static_cast<std::ptrdiff_t>(skipped), added_.end()};
}

std::optional<SavedRun> MemoryStore::load(const std::vector<Setting>& identity) {
  std::optional<SavedRun> saved;
  for (const Bytes& bytes : earlier_) {
    auto entry = decode<Entry>(bytes);
    if (!saved)
      saved = {{std::move(entry.identity), std::move(entry.plan), std::move(entry.custom_names)}};
    saved->records.push_back(std::move(entry.record));
  }
  if (saved && saved->header.identity != identity) {
    refuse(
        "the rows or parameters are not those that this training began with\n  next: make every "
        "partition the same each time that it is computed");
  }
  return saved;
}

void MemoryStore::append(const RunHeader& header, std::span<const RoundRecord> rounds,
                         bool /*is_leader*/) {
  const std::scoped_lock lock(mutex_);
  for (std::size_t round = done_ + added_.size(); round < rounds.size(); ++round) {
    added_.push_back(
        encode(round > 0 ? Entry{rounds[round]}
                         : Entry{rounds[0], header.identity, header.plan, header.custom_names}));
  }
}

}  // namespace treering
