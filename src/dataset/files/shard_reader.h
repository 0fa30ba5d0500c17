#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/phrase.h"
#include "dataset/categories/unknown_categories.h"
#include "dataset/dataset.h"
#include "dataset/files/encoder.h"
#include "dataset/files/parked_values.h"
#include "dataset/files/shard.h"
#include "io/file_list.h"

namespace treering {

struct NamedPath {
  std::string name;
  std::string path;
};

struct LoadRequest {
  std::vector<NamedPath> sets;  // the training set first
  DataOptions options;
  LabelRule label;
  bool split = true;            // if not, each worker's paths are its own shard
  std::optional<Schema> known;  // of the model that training adds to
  bool may_be_empty = false;
  bool is_training_set_first = true;  // false if the caller may use the rows as any set
  Terms terms = neutral_terms;        // how warnings spell the names of options
  // Receives, on any thread, the fraction of its shard of a set that the worker has read.
  std::function<void(const std::string& set, double fraction)> on_progress;
  MemoryBudget memory;
};

// What another worker needs to read a chunk's rows again, and to know them for the same.
struct ChunkSummary {
  Chunk chunk;
  std::uint64_t rows = 0;
  std::uint64_t checksum = 0;

  auto fields() { return std::tie(chunk, rows, checksum); }
};

// What one worker found in its shard of one set.
struct ShardSummary {
  std::uint64_t rows = 0;
  std::uint64_t checksum = 0;  // of the chunks, which a replacement must find unchanged
  std::uint64_t missing = 0;   // cells
  std::uint64_t swallowing_rows = 0;
  std::vector<LargeNumber> large_numbers;
  UnknownCategories unknown;
  std::vector<ChunkSummary> chunks;

  auto fields() {
    return std::tie(rows, checksum, missing, swallowing_rows, large_numbers, unknown, chunks);
  }
};

// Parses this worker's shard of each set. It keeps the parsed chunks, so that stricter rules cost
// only the chunks that they would change. It makes no collective calls.
class ShardReader {
 public:
  ShardReader(const LoadRequest& request, ThreadPool& pool) : request_(request), pool_(pool) {}

  // Opens the sets that are not open yet. A set whose path has a listing gets only those files.
  void open(std::span<const FileListing> listings);

  // Chooses the shard. Once rows have been parsed, it takes effect only after `forget_rows`.
  void set_portion(Portion portion) { portion_ = portion; }
  void forget_rows();

  const FileSet& files(std::size_t set) const { return sets_[set].files; }
  // Their feature values may be parked.
  const ParsedChunks& chunks(std::size_t set) const { return sets_[set].chunks; }

  // Returns the rules that leave the types of the columns open.
  ParseRules open_rules(const Roles& roles) const;
  ParseRules rules_for(const Roles& roles, const Schema& schema) const;

  // A chunk that was read under looser rules is read again only if `rules` would change or refuse
  // it.
  void parse(std::size_t set, const Roles& roles, ParseRules rules);
  std::vector<ShardSummary> parse_all(const Roles& roles, const Schema& schema);

  // After `parse_all`. Counts the words that match none of the encoder's categories.
  UnknownCategories find_unknown(std::size_t set, const Encoder& encoder) const;

  // Parses those chunks in place of the set's shard. Refuses any whose text has changed.
  void parse_again(std::size_t set, std::span<const ChunkSummary> wanted, const Roles& roles,
                   const Schema& schema);

  // After `parse_all` or `parse_again`. Moves a set's rows out, with the codes and markers of
  // `schema` applied. `first_row` is the global row of the first.
  Dataset take_rows(std::size_t set, const RowForm& form, const Schema& schema,
                    std::uint64_t first_row);

 private:
  struct Set {
    FileSet files;
    std::unique_ptr<Shard> shard;
    ParsedChunks chunks;
    std::unique_ptr<ParkedValues> parked;  // it goes with the chunks
  };

  static Match match_for(std::size_t set) {
    return set == 0 ? Match::kSameColumns : Match::kNeededColumns;
  }

  const LoadRequest& request_;
  ThreadPool& pool_;
  Portion portion_;
  std::vector<Set> sets_;
  std::optional<SharedLargeNumbers> large_numbers_{std::in_place};  // of the training set
};

}  // namespace treering
