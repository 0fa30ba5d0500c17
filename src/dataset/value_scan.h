#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "base/threads.h"
#include "dataset/dataset.h"
#include "dataset/device_rows.h"

namespace treering {

// A pass over all values that leaves the pieces on a GPU to that GPU.
//
// `on_device(piece)` returns whether it has dealt with such a piece. It returns false if it finds a
// wrong value, so that the host reads the piece and words the error. `on_host(rows)` gets all other
// rows, in short runs and on the pool's threads.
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
