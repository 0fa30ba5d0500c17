#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "collective/session.h"
#include "learn/device.h"
#include "learn/metrics/scoring.h"
#include "model/model.h"
#include "train/sources/source.h"

namespace treering {

// What the driver needs from the interface that called it: the command, the library or Python.
class Front {
 public:
  virtual ~Front() = default;

  // The front owns each fold's model, since its callbacks see it and may set attributes.
  virtual std::shared_ptr<const Model> model(std::size_t fold) = 0;
  virtual void edit_model(std::size_t fold, const std::function<void(Model&)>& edit) = 0;

  // True if the user's code runs between rounds. Ranks may then disagree, so in each round they
  // vote on stopping and compare their parameters.
  virtual bool has_callbacks() const { return true; }

  // True if this worker's observers may hear of rounds late and in batches, as they do while it is
  // set aside. The user's code may not, since it could stop the job at any round on one rank alone.
  virtual bool may_miss_rounds() const { return !has_callbacks(); }

  // Adds the trees of the model that training starts from to a set's base margins. The rows are in
  // the columns and codes of `schema`. A front that has those margins already need not walk them.
  virtual void add_start_model(const Model& start, const Schema& schema, Dataset& rows,
                               ThreadPool& pool) {
    add_model(start, schema, rows, pool);
  }

  // Called only for a fold that has a custom objective or metric: see CustomObjective and
  // CustomMetric. `annotations` is as in Source.
  virtual CustomGradients objective(std::size_t /*fold*/, const SharedValues& /*margins*/,
                                    std::size_t /*outputs*/) {
    fail("this interface has no custom objectives");
  }
  virtual std::vector<NamedScore> metric(std::size_t /*fold*/, std::size_t /*set*/,
                                         Scores<const float> /*predictions*/,
                                         const Dataset& /*rows*/, const Table* /*annotations*/) {
    fail("this interface has no custom metrics");
  }

  virtual void warn(Session& session, const Notice& warning) {
    session.notice(warning.topic, warning.text);
  }

  // Called on rank 0 at the end of a recorded training, once all ranks have finished. A front that
  // saves the model does so now, and returns the file's name and digest for the report.
  struct SavedModel {
    std::string path;
    std::string sha256;
  };
  virtual std::optional<SavedModel> save_model() { return std::nullopt; }
};

// A front that trains one model and keeps it in memory.
class SingleModelFront : public Front {
 public:
  explicit SingleModelFront(const std::shared_ptr<const Model>& start)
      : model_(start ? std::make_shared<Model>(*start) : std::make_shared<Model>()) {}

  std::shared_ptr<const Model> model(std::size_t /*fold*/) final { return model_; }
  void edit_model(std::size_t /*fold*/, const std::function<void(Model&)>& edit) final {
    edit(*model_);
  }

 private:
  std::shared_ptr<Model> model_;
};

}  // namespace treering
