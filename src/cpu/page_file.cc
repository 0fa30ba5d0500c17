#include "cpu/page_file.h"

#include <algorithm>
#include <utility>

#include "base/hash.h"

namespace treering {
namespace {

// A chunk is still in L2 when its checksum is taken. The kernel also ignores most of a larger
// request to read ahead.
constexpr std::size_t kChunkBytes = 256U << 10;

template <class Byte>
std::span<Byte> chunk_of(std::span<Byte> array, std::size_t chunk) {
  array = array.subspan(chunk * kChunkBytes);
  return array.first(std::min(array.size(), kChunkBytes));
}

}  // namespace

PageFile::PageFile(std::string folder) : file_(std::move(folder), {"the bins", "scratch_dir"}) {}

PageFile::Extent PageFile::append(std::span<const std::byte> array) {
  const Extent extent{file_.size(), array.size(), checksums_.size()};
  for (std::size_t chunk = 0; chunk < divide_up(array.size(), kChunkBytes); ++chunk) {
    checksums_.push_back(checksum(chunk_of(array, chunk)));
    file_.append(chunk_of(array, chunk));
  }
  return extent;
}

void PageFile::read_chunk(const Extent& extent, std::size_t chunk,
                          std::span<std::byte> array) const {
  const std::span<std::byte> bytes = chunk_of(array, chunk);
  file_.read(extent.place + chunk * kChunkBytes, bytes);
  if (checksum(bytes) != checksums_[extent.first_chunk + chunk])
    file_.fail_to_read("the disk returned other bytes than were written");
}

void PageFile::read(std::span<const Extent> extents, std::span<const std::span<std::byte>> arrays,
                    ThreadPool& pool) const {
  std::vector<std::pair<std::size_t, std::size_t>> chunks;  // each is an array, and its chunk
  for (std::size_t i = 0; i < extents.size(); ++i) {
    for (std::size_t chunk = 0; chunk < divide_up(extents[i].bytes, kChunkBytes); ++chunk)
      chunks.emplace_back(i, chunk);
  }
  pool.run(chunks.size(), [&](std::size_t task, std::size_t /*thread*/) {
    const auto [i, chunk] = chunks[task];
    read_chunk(extents[i], chunk, arrays[i]);
  });
}

void PageFile::read(const Extent& extent, std::span<std::byte> array) const {
  for (std::size_t chunk = 0; chunk < divide_up(extent.bytes, kChunkBytes); ++chunk)
    read_chunk(extent, chunk, array);
}

void PageFile::read_ahead(std::span<const Extent> extents, ThreadPool& pool) const {
  const std::uint64_t begin = extents.front().place;
  pool.run_ranges(extents.back().place + extents.back().bytes - begin, kChunkBytes,
                  [&](Range bytes, std::size_t /*thread*/) {
                    file_.read_ahead(begin + bytes.begin, bytes.size());
                  });
}

}  // namespace treering
