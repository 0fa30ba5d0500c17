#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/range.h"
#include "base/rows.h"
#include "base/schema.h"
#include "base/shared_values.h"
#include "base/text.h"
#include "dataset/piece.h"
#include "formats/label_rule.h"

namespace treering {

inline constexpr std::uint64_t kMaxRowsPerWorker = (std::uint64_t{1} << 31) - 1;

inline void check_row_count(std::uint64_t rows) {
  if (rows <= kMaxRowsPerWorker) return;
  refuse("one worker can hold at most {}; use more workers", count_of(kMaxRowsPerWorker, "row"));
}

// One worker's rows of a training or validation set. The feature values are in pieces, which need
// not be adjacent among all workers' rows.
class Dataset {
 public:
  std::string name;
  std::size_t targets = 1;  // the same on every worker
  // All rows' values of the first target, then of the second. An interval has its lower bounds
  // first.
  SharedValues labels;
  SharedValues weights;       // for each row; empty if all are 1
  SharedValues base_margins;  // laid out like `labels`; if given, they replace the base score
  // The first row of each query, and then the end of the last one. Empty if there are no queries.
  std::vector<std::uint32_t> query_starts;

  void add(Piece piece) {
    starts_.push_back(rows() + piece.rows.count);
    pieces_.push_back(std::move(piece));
  }

  std::size_t rows() const { return starts_.back(); }
  float weight(std::size_t row) const { return weights.empty() ? 1.0F : weights[row]; }

  const std::vector<Piece>& pieces() const { return pieces_; }

  // Calls `visit(piece, its_rows, first_local_row)` for the pieces that make up `range`. It reads
  // no values.
  template <class Visit>
  void for_each_piece(Range range, Visit visit) const {
    auto i =
        static_cast<std::size_t>(std::ranges::upper_bound(starts_, range.begin) - starts_.begin()) -
        1;
    for (; i < pieces_.size() && starts_[i] < range.end; ++i) {
      const std::size_t begin = std::max(range.begin, starts_[i]) - starts_[i];
      const std::size_t end = std::min(range.end, starts_[i + 1]) - starts_[i];
      visit(pieces_[i], Range{begin, end}, starts_[i] + begin);
    }
  }

  // Calls `visit(rows, first_local_row, first_global_row)` for the runs that make up `range`. The
  // values are valid only during the call.
  template <class Visit>
  void for_each_run(Range range, Visit visit) const {
    Tile tile;
    for_each_window(range, kAllFeatures, tile,
                    [&](const Window& window, std::size_t first, std::uint64_t global) {
                      visit(window.rows, first, global);
                    });
  }

  // Like `for_each_run`, but reads only what `features` needs.
  template <class Visit>
  void for_each_window(Range range, Range features, Tile& tile, Visit visit) const {
    for_each_piece(range, [&](const Piece& piece, Range rows, std::size_t first) {
      while (rows.size() > 0) {
        const Window window = piece.read(rows, features, tile);
        visit(window, first, piece.first_row + rows.begin);
        rows.begin += window.rows.count;
        first += window.rows.count;
      }
    });
  }

  // Calls `visit(local_row, feature, value)` for what is present in a block of rows and features.
  template <class Visit>
  void for_each_value(Range range, Range features, Visit visit) const {
    Tile tile;
    for_each_window(range, features, tile,
                    [&](const Window window, std::size_t first, std::uint64_t /*global*/) {
                      for (std::size_t i = 0; i < window.rows.count; ++i) {
                        window.for_each(i, features, [&](std::size_t feature, float value) {
                          visit(first + i, feature, value);
                        });
                      }
                    });
  }

  // Adds `by` to the global position of every piece.
  void shift_rows(std::uint64_t by) {
    for (Piece& piece : pieces_) piece.first_row += by;
  }

  // Leaves the set with no rows, but keeps its labels and the like for the pieces that follow.
  void clear_pieces() {
    pieces_.clear();
    starts_ = {0};
  }

  // Frees the values, once they are binned. The pieces keep their sizes and places.
  void drop_values() {
    for (Piece& piece : pieces_) piece = {piece.first_row, {.count = piece.rows.count}};
  }

 private:
  std::vector<Piece> pieces_;
  std::vector<std::size_t> starts_ = {0};
};

// All that one worker trains on.
struct TrainingData {
  Schema schema;
  std::vector<Dataset> sets;  // the training set, then the validation sets
};

// Python's `fit` and `inplace_predict` read the caller's arrays, which another thread may change.
// So a pass never trusts the counts of an earlier one, and calls this if they turn out to be wrong.
[[noreturn]] inline void refuse_changed_values() {
  refuse(
      "the data changed while it was being read\n  next: have other threads leave it unchanged "
      "during the call, or pass a copy");
}

}  // namespace treering
