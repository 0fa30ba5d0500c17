#pragma once

// Cuts files into a shard for each worker, and a shard into chunks for its threads.

#include <functional>
#include <memory>
#include <vector>

#include "base/threads.h"
#include "formats/binding.h"
#include "formats/csv/row_finder.h"
#include "formats/parsed_chunk.h"
#include "formats/sniff/sniff.h"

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

  auto fields() { return std::tie(file, bytes.begin, bytes.end); }
};

// A worker's fraction of the files: a range of slices, out of `of` equal ones.
struct Portion {
  Range slices{0, 1};
  std::size_t of = 1;
};

// One worker's shard of some files, as chunks that can be parsed in any order, and more than once.
// A query is never divided between shards.
class Shard {
 public:
  Shard(const FileSet& source, Portion portion, const Roles& roles, Match match, ThreadPool& pool);
  // Takes chunks that other shards of the same files have, in their order.
  Shard(const FileSet& source, std::vector<Chunk> chunks, const Roles& roles, Match match);

  std::size_t size() const { return chunks_.size(); }
  const Chunk& chunk(std::size_t index) const { return chunks_[index]; }

  // Safe to call from several threads.
  ParsedChunk parse(std::size_t chunk, const ParseRules& rules) const;

 private:
  struct OpenFile {
    OpenFile(const DataFile& file, Binding bound)
        : binding(std::move(bound)), rows(file, binding.syntax, binding.data_start) {}

    Binding binding;
    RowFinder rows;
  };

  using Open = std::function<const OpenFile&(std::size_t file)>;

  Open opener(const FileSet& source, const Roles& roles, Match match);
  Place end_of_query(Place edge, const Open& open) const;

  bool libsvm_;
  std::vector<DataFile> files_;
  std::vector<Chunk> chunks_;
  std::vector<std::unique_ptr<OpenFile>> open_;  // by file; null outside the shard
};

}  // namespace treering
