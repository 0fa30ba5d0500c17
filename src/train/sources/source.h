#pragma once

// Where a training's rows come from. The driver asks its Source for this worker's share in each
// generation of the job, and knows nothing of files, arrays or frames itself.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/memory_budget.h"
#include "base/setting.h"
#include "base/threads.h"
#include "collective/group.h"
#include "dataset/row_order.h"
#include "learn/params/params.h"
#include "model/model.h"

namespace treering {

class KeptBins;
class Table;

// A message for the user. A job shows one message for each topic.
struct Notice {
  std::string topic;
  std::string text;  // empty if there is nothing to say
};

struct LoadContext {
  const Params& params;
  const Model* start;  // the model that training adds to, or null
  ThreadPool& pool;
  const MemoryBudget& memory;
  std::size_t strength;     // a Source that divides rows gives each worker this many parts
  bool is_first;            // the driver has trained on none of the rows loaded before
  bool custom_metric;       // the caller scores rows itself, and needs `annotations`
  bool needs_fingerprints;  // if not, `Loaded::fingerprints` may be left empty
  // Receives, on any thread, the fraction of its share of a set that the worker has read.
  std::function<void(const std::string& set, double fraction)> on_progress;
};

struct Loaded {
  // Absent if the rows that the driver was given before are still this worker's share.
  std::optional<TrainingData> rows;
  // The features in the order that the user sees, if that is not the start model's order.
  std::vector<std::string> columns;
  // For each set, over all workers. They do not depend on how the rows are divided or stored.
  std::vector<std::uint64_t> fingerprints;
  std::string summary;  // what was understood of the rows, or empty
  std::vector<Notice> warnings;
};

class Source {
 public:
  virtual ~Source() = default;

  // The training set comes first.
  virtual std::vector<std::string> set_names() const = 0;

  // The files, folders and globs that the rows were read from, which no output may overwrite.
  virtual std::vector<std::string> paths() const { return {}; }

  // How the rows are read. All workers must have the same settings.
  virtual std::vector<Setting> settings() const { return {}; }

  // True if `load` reads nothing, and so neither takes long nor depends on `strength`.
  virtual bool is_in_memory() const = 0;

  // The GPU that holds the training rows, if one does.
  virtual std::optional<int> gpu() const { return std::nullopt; }

  // Collective, and called before `load`. Returns true if the rows loaded so far are no longer this
  // worker's share, because the group has other members. The driver then frees them.
  virtual bool regroup(Group& group, ThreadPool& pool) = 0;

  // Collective. Refuses rows that differ from those that the job started with.
  virtual Loaded load(Group& group, const LoadContext& context) = 0;

  // After `load`. If so, `read_again` gives any of the job's rows, as the worker that loaded them
  // had them. It makes no collective calls, and the stretch is made of whole queries.
  virtual bool can_read_again() const { return false; }
  virtual Dataset read_again(std::size_t /*set*/, Stretch /*stretch*/, ThreadPool& /*pool*/) {
    fail("these rows cannot be read again");
  }

  // Cuts and bins that outlive this training, or null if the Source keeps none.
  virtual std::shared_ptr<KeptBins> kept_bins(const Schema& /*schema*/) const { return nullptr; }

  // The table that now holds this worker's share of a set, or null if the rows are not in tables.
  virtual const Table* table(std::size_t /*set*/) const { return nullptr; }

  // All workers' labels, weights and queries of a set, for a custom metric. Null in a job of one.
  virtual const Table* annotations(std::size_t /*set*/) const { return nullptr; }
};

}  // namespace treering
