#pragma once

// Cutting files into workers' shares, and those into work for threads.

#include <cstdint>
#include <span>
#include <vector>

#include "base/range.h"
#include "io/text_file.h"

namespace treering {

// In the text of several files.
struct Place {
  std::size_t file = 0;
  std::uint64_t offset = 0;

  auto operator<=>(const Place&) const = default;
};

// The rows of one file that start within a range of its text.
struct Chunk {
  std::size_t file = 0;
  Range bytes;
};

// Where one of some equal parts starts. They are equal in stored bytes, so that a worker need not
// unpack the files of the others.
Place place_of_share(std::span<const DataFile> files, std::size_t part, std::size_t parts);

// Chunks that threads can take one by one.
std::vector<Chunk> plan_chunks(std::span<const DataFile> files, Place begin, Place end,
                               std::size_t chunk_bytes);

}  // namespace treering
