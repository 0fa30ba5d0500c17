#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/threads.h"
#include "dataset/scratch_file.h"

namespace treering {

// Keeps arrays of bins in a scratch file, in chunks that each have a checksum. A disk that fails
// after a write has returned reports nothing, and wrong bins would silently give another model.
class PageFile {
 public:
  // Where an array lies.
  struct Extent {
    std::uint64_t place = 0;
    std::size_t bytes = 0;
    std::size_t first_chunk = 0;
  };

  explicit PageFile(std::string folder);

  std::uint64_t size() const { return file_.size(); }
  Extent append(std::span<const std::byte> array);

  // Fills each of `arrays` from its extent. The threads share the chunks.
  void read(std::span<const Extent> extents, std::span<const std::span<std::byte>> arrays,
            ThreadPool& pool) const;
  // The same for one array, on the calling thread.
  void read(const Extent& extent, std::span<std::byte> array) const;

  // Starts to read the extents, which must be adjacent, into the kernel's cache.
  void read_ahead(std::span<const Extent> extents, ThreadPool& pool) const;

 private:
  void read_chunk(const Extent& extent, std::size_t chunk, std::span<std::byte> array) const;

  ScratchFile file_;
  std::vector<std::uint64_t> checksums_;  // by chunk
};

}  // namespace treering
