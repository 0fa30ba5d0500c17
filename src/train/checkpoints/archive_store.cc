#include "train/checkpoints/archive_store.h"

#include <fmt/format.h>

#include "base/hash.h"
#include "collective/job_archive.h"
#include "train/checkpoints/memory_store.h"

namespace treering {
namespace {

// The rest of the archive is left for the facts of later reads and trainings.
constexpr std::size_t kLimit = 256U << 20;
static_assert(kLimit < kMaxArchiveBytes);

}  // namespace

ArchiveStore::ArchiveStore(Session& session, const std::string& training,
                           const std::vector<Setting>& identity)
    : session_(session), topic_(fmt::format("{}/{:x}", training, checksum(encode(identity)))) {}

std::optional<SavedRun> ArchiveStore::load(std::size_t held) const {
  std::optional<SavedRun> saved;
  session_.with_archive([&](const JobArchive& archive) {
    const std::size_t rounds = archive.count(topic_);
    for (std::size_t round = 0; round < rounds && rounds > held; ++round)
      add_entry(saved, archive.entry(topic_, round));
  });
  return saved;
}

void ArchiveStore::append(const RunHeader& header, std::span<const RoundRecord> rounds) {
  if (is_full_) return;
  session_.with_archive([&](JobArchive& archive) {
    for (std::size_t round = archive.count(topic_); round < rounds.size() && !is_full_; ++round)
      is_full_ = !archive.add(topic_, entry_of(header, rounds, round), kLimit);
  });
  if (!is_full_) return;
  session_.notice(
      "archive",
      fmt::format("the tracker keeps no more than {} MiB of rounds; if all workers are "
                  "lost at once, later rounds come from checkpoints or are trained again",
                  kLimit >> 20));
}

}  // namespace treering
