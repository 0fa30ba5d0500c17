#include "dataset/files/bound_files.h"

#include <algorithm>

#include "io/file_list.h"

namespace treering {
namespace {

constexpr std::size_t kMostOpen = 16;

BoundFiles::Outline outline_of(const BoundFile& bound) {
  BoundFiles::Outline outline{bound.file.starts()};
  for (std::size_t group = 0; group + 1 < outline.starts.size(); ++group)
    outline.decoder_bytes =
        std::max(outline.decoder_bytes, bound.file.decoder_bytes({group, bound.binding.read}));
  return outline;
}

}  // namespace

std::size_t BoundFiles::Outline::group_of(std::uint64_t row) const {
  return static_cast<std::size_t>(std::ranges::upper_bound(starts, row) - starts.begin()) - 1;
}

BoundFiles::BoundFiles(FileSet source, Roles roles, Match match)
    : source_(std::move(source)),
      roles_(std::move(roles)),
      match_(match),
      entries_(source_.files.size()) {}

std::shared_ptr<const BoundFile> BoundFiles::open(std::size_t file) {
  Entry& entry = entries_.at(file);
  const std::scoped_lock own_lock(entry.mutex);
  if (auto opened = entry.opened.lock()) return opened;
  const auto opened =
      std::make_shared<const BoundFile>(source_.files[file], source_, roles_, match_);
  if (!entry.outline) entry.outline = outline_of(*opened);
  if (entry.outline->starts != opened->file.starts())
    refuse("{} has other rows than the job started with{}", source_.files[file]->name(),
           kLeaveUnchanged);
  entry.opened = opened;
  const std::scoped_lock lock(mutex_);
  recent_.push_back(opened);
  if (recent_.size() > kMostOpen) recent_.pop_front();
  return opened;
}

const BoundFiles::Outline& BoundFiles::outline(std::size_t file) {
  Entry& entry = entries_.at(file);
  std::unique_lock lock(entry.mutex);
  if (!entry.outline && source_.files[file]->stored_size() == 0) entry.outline.emplace();
  if (entry.outline) return *entry.outline;
  lock.unlock();
  open(file);
  return entry.outline.value();
}

}  // namespace treering
