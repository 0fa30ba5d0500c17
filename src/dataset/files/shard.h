#pragma once

// Cuts files into a shard for each worker, and a shard into chunks for its threads.

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/memory_budget.h"
#include "base/threads.h"
#include "formats/binding.h"
#include "formats/parsed_chunk.h"

namespace treering {

// A position in several files. Offsets count the bytes of a text, or the rows of a columnar file.
struct Place {
  std::size_t file = 0;
  std::uint64_t offset = 0;

  auto operator<=>(const Place&) const = default;
};

// The rows of one file that start within a range of its offsets.
struct Chunk {
  std::size_t file = 0;
  Range offsets;

  auto fields() { return std::tie(file, offsets.begin, offsets.end); }
};

// A worker's fraction of the files: a range of slices, out of `of` equal ones.
struct Portion {
  Range slices{0, 1};
  std::size_t of = 1;
};

// One worker's shard of some files, as chunks that can be parsed more than once. A query is never
// divided between shards.
class Shard {
 public:
  static std::unique_ptr<Shard> cut(const FileSet& source, Portion portion, const Roles& roles,
                                    Match match, ThreadPool& pool);
  // Takes chunks that other shards of the same files have, in their order.
  static std::unique_ptr<Shard> of_chunks(const FileSet& source, std::vector<Chunk> chunks,
                                          const Roles& roles, Match match);
  virtual ~Shard() = default;

  std::size_t size() const { return chunks_.size(); }
  const Chunk& chunk(std::size_t index) const { return chunks_[index]; }

  // From now on, decoding keeps within the budget, and takes little more memory than the rows' bins
  // will.
  void set_memory(const MemoryBudget& budget) { budget_ = budget; }

  // Parses the chunks with these ascending indices, and hands each to `take` on the thread that
  // parsed it. A call costs least if it goes on where the last one ended.
  using Take = std::function<void(std::size_t index, ParsedChunk, std::size_t thread)>;
  virtual void parse(std::span<const std::size_t> indices, const ParseRules& rules,
                     ThreadPool& pool, const Take& take) = 0;

 protected:
  // `source` and `roles` are used only until one of the two functions above returns.
  Shard(const FileSet& source, const Roles& roles, Match match)
      : source_(source), roles_(roles), match_(match), files_(source.files) {}

  const FileSet& source_;
  const Roles& roles_;
  Match match_;
  std::vector<DataFile> files_;
  std::optional<MemoryBudget> budget_;

  // By file.
  std::vector<std::uint64_t> stored_sizes() const;

 private:
  // By file: what the slices are equal in.
  virtual std::vector<std::uint64_t> weights(ThreadPool& /*pool*/) { return stored_sizes(); }
  // The end of a file's offsets. Like `open`, it may be called for different files at once.
  virtual std::uint64_t length(std::size_t file) = 0;
  // Prepares a file for `parse`, unless that has been done.
  virtual void open(std::size_t file) = 0;
  // Cuts a range of an open file's offsets into those of chunks.
  virtual std::vector<Range> cut_file(std::size_t file, Range offsets) = 0;
  // Returns the offset of the first row in the chunk whose query is not `query`, which is set to
  // the first row's if it is empty.
  virtual std::optional<std::uint64_t> find_other_query(const Chunk& chunk,
                                                        std::optional<std::string>& query) = 0;

  Place start_of_slice(std::span<const std::uint64_t> weights, std::size_t slice,
                       std::size_t slices);
  Place end_of_query(Place edge);

  std::vector<Chunk> chunks_;
};

// These two have no chunks yet.
std::unique_ptr<Shard> text_shard(const FileSet& source, const Roles& roles, Match match);
std::unique_ptr<Shard> columnar_shard(const FileSet& source, const Roles& roles, Match match);

}  // namespace treering
