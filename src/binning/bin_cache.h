#pragma once

// What training has worked out from a table's values, kept so that later trainings need not read
// them again. Only a table whose values cannot change has such a cache. Several threads may train
// on one table at once.

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/serial.h"
#include "binning/bin_layout.h"
#include "cpu/binned_matrix.h"
#include "dataset/tables/table.h"

namespace treering {

// The cuts and the CPU's bins of one worker's rows, for one schema and one set of weights.
class KeptBins {
 public:
  KeptBins();

  // Collective. The cuts depend on all workers' rows. So they are reused only if every rank has the
  // KeptBins that it had when they were found; otherwise all ranks call `find`.
  BinLayout layout(Group& group, std::uint32_t max_bin, const std::function<BinLayout()>& find);

  // Not collective: the bins depend only on this worker's rows and on the layout.
  std::shared_ptr<const BinnedMatrix> matrix(const Dataset& data, const BinLayout& layout,
                                             ThreadPool& pool, std::size_t spare_bytes);

 private:
  struct Binned;

  const std::uint64_t id_;  // random, so that a restarted worker's is new
  std::mutex mutex_;
  std::vector<std::uint64_t> found_with_;  // each rank's id, and then max_bin
  BinLayout layout_;
  std::shared_ptr<const Binned> binned_;
};

class BinCache {
 public:
  // The same object as the last time, if the table's columns, its weights and the training's schema
  // are the same. A table without a cache always gets a new one.
  static std::shared_ptr<KeptBins> bins_of(const Table& table, const Schema& schema);

  // Calls `check`, which refuses wrong values, unless they have passed it before for this schema
  // and for this use.
  static void check_once(const Table& table, const Schema& schema, bool binned,
                         const std::function<void()>& check);

 private:
  std::mutex mutex_;
  Bytes checked_for_;
  bool checked_for_binning_ = false;

  // What `bins_` belongs to.
  Bytes schemas_;
  SharedValues weights_;
  std::vector<std::uint32_t> query_starts_;
  std::shared_ptr<KeptBins> bins_;
};

}  // namespace treering
