#include "train/checkpoints/archive_store.h"

#include <fmt/format.h>

#include <algorithm>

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

std::string ArchiveStore::topic_of(std::size_t version) const {
  return fmt::format("{}/{}", topic_, version);
}

std::size_t ArchiveStore::latest_version(const JobArchive& archive) const {
  std::size_t version = 0;
  while (archive.count(topic_of(version + 1)) > 0) ++version;
  return version;
}

std::optional<SavedRun> ArchiveStore::load() const {
  std::optional<SavedRun> saved;
  session_.with_archive([&](const JobArchive& archive) {
    const std::string topic = topic_of(latest_version(archive));
    for (std::size_t round = 0; round < archive.count(topic); ++round)
      add_entry(saved, archive.entry(topic, round));
  });
  return saved;
}

void ArchiveStore::append(const RunHeader& header, std::span<const RoundRecord> rounds) {
  if (is_full_) return;
  session_.with_archive([&](JobArchive& archive) {
    const std::size_t version = latest_version(archive);
    std::string topic = topic_of(version);
    const std::size_t common = std::min(archive.count(topic), rounds.size());
    for (taken_ = std::min(taken_, common); taken_ < common; ++taken_) {
      if (archive.entry(topic, taken_) == entry_of(header, rounds, taken_)) continue;
      topic = topic_of(version + 1);
      taken_ = 0;
      break;
    }
    for (; taken_ < rounds.size() && !is_full_; ++taken_)
      is_full_ = !archive.add(topic, entry_of(header, rounds, taken_), kLimit);
  });
  if (!is_full_) return;
  session_.notice(
      "archive",
      fmt::format("the tracker keeps no more than {} MiB of rounds; if all workers are "
                  "lost at once, later rounds come from checkpoints or are trained again",
                  kLimit >> 20));
}

}  // namespace treering
