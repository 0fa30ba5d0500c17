#pragma once

// The cuts and bins that a training has computed from a table's values. They are kept in the
// table's cache, so that later trainings need not read the values again. Several threads may train
// on one table at once.

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "base/serial.h"
#include "binning/bin_layout.h"
#include "dataset/tables/table.h"

namespace treering {

// The cuts and the bins of one worker's rows, for one schema and one set of weights.
class KeptBins {
 public:
  // A device derives its own binned matrix from this. The matrix may refer to `layout`.
  struct Binned {
    explicit Binned(BinLayout its_layout) : layout(std::move(its_layout)) {}
    virtual ~Binned() = default;

    BinLayout layout;
  };

  KeptBins();

  // Collective. The cuts depend on all workers' rows. So they are reused only if every rank has the
  // KeptBins that it had when they were found; otherwise all ranks call `find`.
  BinLayout layout(Group& group, std::uint32_t max_bin, const std::function<BinLayout()>& find);

  // Returns the kept matrix if it has this type and layout, and otherwise null. It is not
  // collective, since the bins depend only on this worker's rows and on the layout.
  template <class Matrix>
  std::shared_ptr<const Matrix> find(const BinLayout& layout) {
    const std::scoped_lock lock(mutex_);
    auto kept = std::dynamic_pointer_cast<const Matrix>(binned_);
    return kept && encode(kept->layout) == encode(layout) ? kept : nullptr;
  }

  // Replaces the kept matrix. With null it frees it, so that two are not in memory at once.
  void keep(std::shared_ptr<const Binned> matrix) {
    const std::scoped_lock lock(mutex_);
    binned_ = std::move(matrix);
  }

 private:
  const std::uint64_t id_;  // random, so that a restarted worker's is new
  std::mutex mutex_;
  std::vector<std::uint64_t> found_with_;  // each rank's id, and then max_bin
  BinLayout layout_;
  std::shared_ptr<const Binned> binned_;
};

// An entry of a TableCache.
class BinCache {
 public:
  // The same object as the last time, if the table's columns, its weights and the training's schema
  // are the same. A table without a cache always gets a new one.
  static std::shared_ptr<KeptBins> bins_of(const Table& table, const Schema& schema);

 private:
  std::mutex mutex_;
  std::shared_ptr<KeptBins> bins_;

  // What `bins_` was made for. The two schemas decide how the table's values are recoded.
  Schema table_schema_;
  Schema training_schema_;
  SharedValues weights_;
  std::vector<std::uint32_t> query_starts_;
};

}  // namespace treering
