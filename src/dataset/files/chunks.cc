#include "dataset/files/chunks.h"

#include <algorithm>

namespace treering {

Place start_of_slice(std::span<const DataFile> files, std::size_t slice, std::size_t slices) {
  __extension__ using Wide = unsigned __int128;
  std::size_t total = 0;
  for (const DataFile& file : files) total += file->stored_size();
  std::size_t edge = part_of(total, slices, slice).begin;
  for (std::size_t file = 0; file < files.size(); ++file) {
    const std::uint64_t stored = files[file]->stored_size();
    if (edge == 0) return {file};
    if (edge < stored)
      return {file, static_cast<std::uint64_t>(Wide{edge} * files[file]->size() / stored)};
    edge -= stored;
  }
  return {files.size()};
}

std::vector<Chunk> plan_chunks(std::span<const DataFile> files, Place begin, Place end,
                               std::size_t chunk_bytes) {
  std::vector<Chunk> chunks;
  for (; begin < end; begin = {begin.file + 1}) {
    const std::uint64_t stop = begin.file == end.file ? end.offset : files[begin.file]->size();
    for (std::size_t at = begin.offset; at < stop; at += chunk_bytes) {
      chunks.push_back({begin.file, {at, std::min(at + chunk_bytes, stop)}});
    }
  }
  return chunks;
}

}  // namespace treering
