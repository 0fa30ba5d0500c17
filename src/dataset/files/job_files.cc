#include "dataset/files/job_files.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/hash.h"

namespace treering {
namespace {

// Each worker lists for itself, and an object may be replaced between two listings.
void require_same_versions(const FileListing& one, const FileListing& other) {
  if (one.pattern != other.pattern || one.names != other.names) return;
  const auto differs = std::ranges::mismatch(one.versions, other.versions).in1;
  if (differs == one.versions.end()) return;
  refuse("{} changed while the workers opened it{}",
         one.names.at(static_cast<std::size_t>(differs - one.versions.begin())), kLeaveUnchanged);
}

}  // namespace

JobFiles JobFiles::gather(Group& group, std::vector<FileListing> own) {
  JobFiles files;
  std::map<std::uint64_t, std::uint64_t> first_ranks;  // by the checksum of their listings
  for (const std::uint64_t sum : group.allgather_values(checksum(encode(own))))
    files.places_.push_back(first_ranks.try_emplace(sum, files.places_.size()).first->second);
  if (files.places_[group.rank()] != group.rank()) own.clear();
  files.listings_ = group.allgather_values(own);
  for (const std::vector<FileListing>& sets : files.listings_) {
    for (std::size_t set = 0; set < sets.size(); ++set)
      require_same_versions(files.listings_[0].at(set), sets[set]);
  }
  return files;
}

std::span<const FileListing> JobFiles::of_path(const std::string& path) const {
  for (const std::vector<FileListing>& sets : listings_) {
    if (!sets.empty() && sets[0].pattern == path) return sets;
  }
  return {};
}

}  // namespace treering
