#pragma once

// The margins of a growing model on the tables that it has been applied to, so that the next call
// walks only the trees that were added since. Leaves are added in order and in float32, so going on
// from kept margins gives the same bits as starting from the first tree.
//
// All models that use one cache must be states of one forest that only ever gains rounds.
// Everything else that margins depend on is compared on each use, so nobody has to report a change.
// Margins are freed with their table or with the cache, whichever goes first. Threads may share it.

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>

#include "dataset/tables/table.h"
#include "dataset/tables/table_cache.h"
#include "learn/params/params.h"
#include "model/model.h"

namespace treering {

class MarginCache {
 public:
  // One table can have several margins, as when its copies have other base margins, or when two
  // ranges of rounds are used in turn. Beyond so many, those that were used longest ago are
  // dropped.
  static constexpr std::size_t kMaxPerTable = 4;

  // Which margins are meant: those of the model's first `rounds` rounds, on the table's values
  // after they were matched to `schema`.
  struct Query {
    const Model& model;
    std::size_t rounds;
    const Table& table;
    const Schema& schema;
    Naming naming = Naming::kSameNames;
  };

  // Computes the margins, output by output, and keeps them. `data` is the table's `values_for` the
  // query. `gpus` and `nthread` are as for any prediction.
  SharedValues margins(const Query& query, Dataset data, const GpuRequest& gpus,
                       std::int32_t nthread);

  // Notes that a prediction wants these margins. Returns whether it should get them from `margins`,
  // which is so once the table has come back for more rounds. A single prediction thus costs
  // neither a copy nor memory.
  bool note_request(const Query& query);

  // Whether the table's margins were asked for since the last call of this function.
  bool take_demand(const Table& table);

  // Keeps margins that were computed elsewhere, as by training.
  void put(const Query& query, SharedValues margins);

  void clear();

  // The number of times that all rows of a table were sent down one tree, with or without the
  // cache.
  std::uint64_t trees_walked() const { return trees_walked_; }
  void count_walks(std::size_t trees) { trees_walked_ += trees; }

 private:
  struct Entry;
  struct OfTable;

  std::shared_ptr<OfTable> entries_of(const Table& table);

  std::mutex mutex_;
  std::map<std::weak_ptr<TableCache>, Attachment<OfTable>, std::owner_less<>> tables_;
  std::size_t size_after_sweep_ = 0;  // A sweep removes the keys of tables that are gone.
  std::atomic<std::uint64_t> trees_walked_ = 0;
};

}  // namespace treering
