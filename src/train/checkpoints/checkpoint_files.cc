#include "train/checkpoints/checkpoint_files.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "train/checkpoints/checkpoint_fit.h"
#include "train/checkpoints/format_1.h"
#include "train/checkpoints/round_schema.h"

namespace treering {
namespace {

// So many segments in a row are merged into one, which is never merged again. A long run then has
// few files, and no round is written more than twice.
constexpr std::size_t kSavesPerMerge = 64;

// The bytes have the right checksum, so their writer was at fault. They are kept as evidence.
[[noreturn]] void refuse_as_damaged(const std::string& what, std::string_view cause) {
  refuse("{} is damaged: {}\n  next: remove it, or give another checkpoint folder", what, cause);
}

}  // namespace

std::vector<CheckpointFiles::Segment> CheckpointFiles::segments() {
  std::vector<Segment> found;
  for (const StoredFile& file : storage_.list()) {
    if (const auto rounds = rounds_in_segment_name(file.name)) found.push_back({file, *rounds});
  }
  std::ranges::sort(found, {}, [](const Segment& segment) {
    return std::pair(segment.rounds.begin, SIZE_MAX - segment.rounds.end);
  });
  return found;
}

bool CheckpointFiles::is_in_log(const Segment& segment) const {
  return segment.rounds.end <= log_.size() && segment.name == log_.segment_name(segment.rounds);
}

// Where files cannot be renamed, a worker that is killed as it writes leaves a short one.
std::size_t CheckpointFiles::rounds_saved(std::span<const Segment> segments) const {
  std::size_t saved = 0;
  for (const Segment& segment : segments) {
    if (segment.rounds.begin <= saved && is_in_log(segment) && !torn_.contains(segment.name) &&
        segment.size == log_.segment_size(segment.rounds))
      saved = std::max(saved, segment.rounds.end);
  }
  return saved;
}

std::optional<SavedRun> CheckpointFiles::load(const std::vector<Setting>& identity,
                                              const RoundStore::Warn& warn) {
  std::optional<SavedRun> saved = load_segments();
  if (saved) require_identity(saved->header.identity, identity, storage_.name());
  if (std::optional<SavedRun> older = load_older_format()) {
    require_identity(older->header.identity, identity, storage_.name());
    saved = std::move(older);
  }
  const std::string outcome =
      fmt::format("the checkpoint has {} without a gap, and any others are trained again",
                  count_of(saved ? saved->records.size() : 0, "round"));
  for (const std::string& name : torn_)
    warn(name, fmt::format("warning: {} is torn; {}", storage_.path_of(name), outcome));
  const auto is_after_gap = [&](const std::string& name) {
    return rounds_in_segment_name(name).value_or(Range{}).begin > log_.size();
  };
  if (torn_.empty() && std::ranges::any_of(loaded_, is_after_gap))
    warn("gap", fmt::format("warning: a file is missing from {}; {}", storage_.name(), outcome));
  return saved;
}

std::optional<SavedRun> CheckpointFiles::load_segments() {
  for (const Segment& segment : segments()) {
    const std::string& name = segment.name;
    loaded_.insert(name);
    if (!log_.read_segment(name, storage_.read(name), storage_.path_of(name))) torn_.insert(name);
  }
  if (log_.size() == 0) return std::nullopt;
  try {
    return decode_rounds(log_.rounds());
  } catch (const InputError& error) {
    refuse_as_damaged("the checkpoint in " + storage_.name(), error.what());
  }
}

// Returns the longest whole file, if it has more rounds than the segments.
std::optional<SavedRun> CheckpointFiles::load_older_format() {
  std::map<std::size_t, std::string, std::greater<>> names;
  for (const StoredFile& file : storage_.list()) {
    if (const auto rounds = rounds_in_format_1_name(file.name))
      names[*rounds] = *loaded_.insert(file.name).first;
  }
  for (const auto& [rounds, name] : names) {
    if (rounds <= log_.size()) break;
    const std::string file = storage_.read(name);
    try {
      if (std::optional<SavedRun> saved = migrate_format_1(file)) {
        if (saved->records.size() == rounds) return saved;
        refuse("it holds {}", count_of(saved->records.size(), "round"));
      }
    } catch (const InputError& error) {
      refuse_as_damaged(storage_.path_of(name), error.what());
    }
    torn_.insert(name);
  }
  return std::nullopt;
}

// A sound segment is removed only by the writer of a longer one that contains it, so two workers
// that save at once cannot remove each other's rounds.
void CheckpointFiles::save() {
  const std::vector<Segment> before = segments();
  Range lacking{rounds_saved(before), log_.size()};
  std::string written;
  if (lacking.size() > 0) {
    unmerged_from_ = std::min(unmerged_from_, lacking.begin);
    if (++saves_ % kSavesPerMerge == 0) lacking.begin = std::exchange(unmerged_from_, SIZE_MAX);
    written = log_.segment_name(lacking);
    storage_.write(written, log_.segment(lacking));
  }
  std::set<std::string> replaced = std::exchange(loaded_, {});
  for (const Segment& segment : before) {
    if (!is_in_log(segment)) continue;
    if (segment.rounds.begin >= lacking.begin) {
      replaced.insert(segment.name);
    } else if (!torn_.contains(segment.name)) {
      replaced.erase(segment.name);
    }
  }
  replaced.erase(written);
  torn_.clear();
  for (const std::string& name : replaced) storage_.remove(name);
}

}  // namespace treering
