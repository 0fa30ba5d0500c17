#include "dataset/files/job_files.h"

#include <map>

#include "base/hash.h"

namespace treering {

JobFiles JobFiles::gather(Group& group, std::vector<FileListing> own) {
  JobFiles files;
  std::map<std::uint64_t, std::uint64_t> first_ranks;  // by the checksum of their listings
  for (const std::uint64_t sum : group.allgather_values(checksum(encode(own))))
    files.places_.push_back(first_ranks.try_emplace(sum, files.places_.size()).first->second);
  if (files.places_[group.rank()] != group.rank()) own.clear();
  files.listings_ = group.allgather_values(own);
  return files;
}

std::span<const FileListing> JobFiles::of_path(const std::string& path) const {
  for (const std::vector<FileListing>& sets : listings_) {
    if (!sets.empty() && sets[0].pattern == path) return sets;
  }
  return {};
}

}  // namespace treering
