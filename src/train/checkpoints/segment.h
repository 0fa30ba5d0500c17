#pragma once

// A checkpoint is a set of segments: files that hold a range of rounds, and never change once they
// are written. docs/fault-tolerance.md has the format.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/range.h"

namespace treering {

inline constexpr std::string_view kCheckpointMagic = "treering checkpoint\n";

// The rounds that a file's name claims, if it is the name of a segment.
std::optional<Range> rounds_in_segment_name(std::string_view name);

// A run's encoded rounds, from the first on. A digest chains each round to all before it, so that
// segments fit together only if they are of the same run.
class RoundLog {
 public:
  std::size_t size() const { return rounds_.size(); }
  std::span<const std::string> rounds() const { return rounds_; }

  // `index` is at most `size()`. If another round was there, all later ones are dropped with it.
  void set(std::size_t index, std::string round);

  // The name ends with the digest, so a listing alone shows whether a segment is part of this log.
  std::string segment_name(Range rounds) const;
  std::uint64_t segment_size(Range rounds) const;
  std::string segment(Range rounds) const;

  // Adds the file's rounds up to any damage, if they continue this log. Returns whether the file is
  // whole and is what its name says. Refuses a later format, and names the file as `path`.
  bool read_segment(std::string_view name, std::string_view file, const std::string& path);

 private:
  std::vector<std::string> rounds_;
  // Entry `i` of each is for the first `i` rounds.
  std::vector<std::uint64_t> digests_ = {0};
  std::vector<std::uint64_t> sizes_ = {0};
};

}  // namespace treering
