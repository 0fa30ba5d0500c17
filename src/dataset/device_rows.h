#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/threads.h"
#include "base/value_summary.h"
#include "dataset/dataset.h"

namespace treering {

struct Recoding;

// Dense rows in a GPU's memory, laid out as Rows are, with NaN for missing values. They are
// complete: any stream may read them without waiting. Their piece gives their count and width.
//
// gpu::device_piece makes such a piece. The other methods are the passes that this layer makes over
// values, which run on that GPU.
class DeviceRows : public RowReader {
 public:
  virtual int device() const = 0;
  virtual const float* values() const = 0;

  bool sparse() const final { return false; }
  const DeviceRows* on_device() const final { return this; }

  // One summary for each of `features`.
  virtual std::vector<ValueSummary> summarise(Range features) const = 0;

  // For each feature, which of the codes below its limit occur.
  virtual std::vector<std::vector<bool>> find_codes(std::span<const std::size_t> limits) const = 0;

  // The sum of `hash_cell` over the values that are present, if the rows start at `first_row`.
  virtual std::uint64_t hash_values(std::uint64_t first_row) const = 0;

  // The same for one more column, which is on the same GPU. If `values` is null, all are 1.
  virtual std::uint64_t hash_column(std::uint64_t first_row, std::uint32_t column,
                                    const float* values) const = 0;

  // These two copy the values, within the GPU. All pieces of `source` must be on this GPU.
  virtual Piece recode(const Recoding& recoding) const = 0;
  virtual Piece choose(const Dataset& source, std::span<const std::uint32_t> rows) const = 0;
};

// A pass over all values that leaves the pieces on a GPU to that GPU.
//
// `on_device(piece)` returns whether it has dealt with such a piece. It returns false if it finds a
// wrong value, so that the host reads the piece and reports the error. `on_host(rows)` gets all
// other rows, in short runs and on the pool's threads.
template <class OnDevice, class OnHost>
void scan_values(const Dataset& data, ThreadPool& pool, OnDevice on_device, OnHost on_host) {
  constexpr std::size_t kRowsPerTask = 4096;
  std::vector<Range> tasks;
  data.for_each_piece({0, data.rows()}, [&](const Piece& piece, Range rows, std::size_t first) {
    if (piece.on_device() != nullptr && on_device(piece)) return;
    for (std::size_t row = 0; row < rows.size(); row += kRowsPerTask) {
      tasks.push_back({first + row, first + std::min(rows.size(), row + kRowsPerTask)});
    }
  });
  pool.run(tasks.size(), [&](std::size_t task, std::size_t /*thread*/) { on_host(tasks[task]); });
}

}  // namespace treering
