#include "dataset/files/shard.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "formats/parsers.h"

namespace treering {
namespace {

// The size is fixed, so that a replacement with another number of threads cuts the same chunks.
constexpr std::size_t kChunkBytes = 2U << 20;
// A parsed chunk has about 80 bytes of overhead for each column, so wide tables get longer chunks.
constexpr std::size_t kChunkBytesPerColumn = 256;
constexpr std::size_t kLongestChunk = 256U << 20;

// Returns where one of `slices` equal slices of the files starts. They are equal in stored bytes,
// so that a worker need not decompress the other workers' files.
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

// Cuts the text from `begin` to `end` into chunks, none of which spans two files.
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

}  // namespace

Shard::Shard(const FileSet& source, Portion portion, const Roles& roles, Match match,
             ThreadPool& pool)
    : libsvm_(roles.libsvm), files_(source.files), open_(files_.size()) {
  if (!source.dialect) return;
  const Open open = opener(source, roles, match);
  Place begin = start_of_slice(files_, portion.slices.begin, portion.of);
  Place end = start_of_slice(files_, portion.slices.end, portion.of);
  if (roles.form.queries == QueryIds::kRequired) {
    begin = end_of_query(begin, open);
    end = end_of_query(end, open);
  }
  const std::size_t last = end.file + (end.offset > 0 ? 1 : 0);
  pool.run(last - std::min(begin.file, last), [&](std::size_t i, std::size_t /*thread*/) {
    if (files_[begin.file + i]->size() > 0) open(begin.file + i);
  });
  chunks_ = plan_chunks(
      files_, begin, end,
      std::clamp(kChunkBytesPerColumn * roles.targets.size(), kChunkBytes, kLongestChunk));
}

Shard::Shard(const FileSet& source, std::vector<Chunk> chunks, const Roles& roles, Match match)
    : libsvm_(roles.libsvm),
      files_(source.files),
      chunks_(std::move(chunks)),
      open_(files_.size()) {
  const Open open = opener(source, roles, match);
  for (const Chunk& chunk : chunks_) open(chunk.file);
}

Shard::Open Shard::opener(const FileSet& source, const Roles& roles, Match match) {
  return [&, match](std::size_t file) -> const OpenFile& {
    if (!open_.at(file)) {
      open_[file] =
          std::make_unique<OpenFile>(files_[file], bind_file(*files_[file], source, roles, match));
    }
    return *open_[file];
  };
}

// Returns the end of the query that holds the first row at or after `edge`. The workers on both
// sides of an edge find the same place without communicating, and the edges keep their order.
Place Shard::end_of_query(Place edge, const Open& open) const {
  if (edge == Place{}) return edge;
  std::string query;
  for (; edge.file < files_.size(); edge = {edge.file + 1}) {
    for (const auto& [file, bytes] : plan_chunks(files_, edge, {edge.file + 1}, kChunkBytes)) {
      const auto& [binding, finder] = open(file);
      const ChunkText chunk = finder.read(bytes);
      for (const std::string_view row : chunk.rows()) {
        const std::string id =
            libsvm_ ? std::string(query_in_libsvm(row)) : query_in_table(row, binding);
        if (query.empty()) query = id;
        if (!id.empty() && id != query)
          return {file, chunk.offset_of(std::to_address(row.begin()))};
      }
    }
  }
  return edge;
}

ParsedChunk Shard::parse(std::size_t chunk, const ParseRules& rules) const {
  const auto& [file, bytes] = chunks_[chunk];
  const auto& [binding, finder] = *open_[file];
  if (libsvm_ && !rules.reading.times.empty()) {
    refuse(
        "{} is libsvm, which has only plain numbers, but the model has dates or times\n  next: "
        "give the rows as a table",
        files_[file]->name());
  }
  const ChunkText text = finder.read(bytes);
  files_[file]->require_text(text.text(), text.offset_of(std::to_address(text.text().begin())));
  ParsedChunk parsed =
      libsvm_ ? parse_libsvm(text, binding.form, rules) : parse_table(text, binding, rules);
  parsed.file = files_[file];
  parsed.checksum = checksum(std::as_bytes(std::span(text.text())));
  return parsed;
}

}  // namespace treering
