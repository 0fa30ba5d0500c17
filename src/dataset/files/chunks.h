#pragma once

// Cuts files into a shard for each worker, and a shard into chunks for its threads.

#include <cstdint>
#include <span>
#include <vector>

#include "base/range.h"
#include "io/text_file.h"

namespace treering {

// A position in the text of several files.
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

// Returns where one of `slices` equal slices of the files starts. They are equal in stored bytes,
// so that a worker need not decompress the other workers' files.
Place start_of_slice(std::span<const DataFile> files, std::size_t slice, std::size_t slices);

// Cuts the text from `begin` to `end` into chunks, none of which spans two files.
std::vector<Chunk> plan_chunks(std::span<const DataFile> files, Place begin, Place end,
                               std::size_t chunk_bytes);

}  // namespace treering
