#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "collective/group.h"
#include "io/file_list.h"

namespace treering {

// The files that a job's workers found when it started. Replacements read these, and no later ones.
class JobFiles {
 public:
  // Collective. Each rank gives the listing of each of its sets.
  static JobFiles gather(Group& group, std::vector<FileListing> own);

  // By set. A rank that the job did not start with gets those of rank 0.
  std::span<const FileListing> of_rank(std::size_t rank) const {
    return listings_.at(rank < places_.size() ? places_[rank] : 0);
  }

  // For a job of one set: the listing of any rank that was given that path, or none.
  std::span<const FileListing> of_path(const std::string& path) const;

  auto fields() { return std::tie(listings_, places_); }

 private:
  // By rank and set. They are empty for a rank that found the same files as an earlier one.
  std::vector<std::vector<FileListing>> listings_;
  std::vector<std::uint64_t> places_;  // by rank: the first rank that found its files
};

}  // namespace treering
