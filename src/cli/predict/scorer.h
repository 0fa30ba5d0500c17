#pragma once

#include <optional>

#include "cli/commands.h"
#include "cli/predict/result_writer.h"
#include "dataset/categories/unknown_categories.h"
#include "serve/explanation_order.h"

namespace treering {

// What scoring has noticed about some of the rows.
struct Findings {
  UnknownCategories unknown;
  std::uint64_t swallowing_rows = 0;
  std::uint64_t changed_cells = 0;
  bool has_index_zero = false;  // in libsvm
  std::size_t width = 0;

  void add(const Findings& more);
  auto fields() { return std::tie(unknown, swallowing_rows, changed_cells, has_index_zero, width); }
};

// Streams the rows of `treering predict` through its model, a few chunks at a time, so that neither
// they nor their results need fit in memory.
class Scorer {
 public:
  // Loads the model, and matches the data's columns to it.
  explicit Scorer(const PredictCommand& command);

  // What must be the same on all workers.
  std::vector<Setting> settings() const;

  // Tells the user what has been assumed so far.
  void give_notices() const;

  // Returns a writer for the format that the command asks for.
  std::unique_ptr<ResultWriter> writer(bool is_part, ByteSink out) const;

  // Gives `writer` the results for one worker's rows, and closes it.
  Findings score(Portion portion, ResultWriter& writer, ThreadPool& pool) const;

  // For the findings about all rows. Refuses what shows that the results are wrong, and warns of
  // the rest.
  void conclude(const Findings& findings) const;

 private:
  ResultShape find_shape() const;
  void check_indices(const Findings& findings) const;
  void write_results(std::span<const ParsedChunk> chunks, ResultWriter& writer,
                     ThreadPool& pool) const;
  void predict(ScoredRows& result) const;

  const PredictCommand& command_;
  Model model_;
  FileSet source_;
  Roles roles_;
  ExplanationOrder order_;
  ModelPredictor predictor_;
  ResultShape shape_;
};

}  // namespace treering
