#pragma once

// Copies of a set's values in the host's memory. Here and in spill.h, the pieces of a source are
// either all sparse, or all dense with every feature.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/interrupt.h"
#include "base/threads.h"
#include "dataset/dataset.h"

namespace treering {

inline bool is_sparse(const Dataset& data) {
  return std::ranges::any_of(data.pieces(), &Piece::sparse);
}

// Calls `visit(rows, first_row)` for blocks of rows that are short enough for Ctrl-C to act between
// them.
template <class Visit>
void for_each_short_run(const Dataset& data, Range rows, std::size_t features, Visit visit) {
  constexpr std::size_t kDenseValues = 1U << 19;
  constexpr std::size_t kSparseRows = 1U << 10;
  const std::size_t step = is_sparse(data) ? kSparseRows : kDenseValues / (features + 1) + 1;
  Tile tile;
  for (std::size_t begin = rows.begin; begin < rows.end; begin += step) {
    check_interrupt();
    data.for_each_window({begin, std::min(rows.end, begin + step)}, kAllFeatures, tile,
                         [&](const Window& window, std::size_t first, std::uint64_t /*global*/) {
                           visit(window.rows, first);
                         });
  }
}

// The size of a copy: 4 bytes for each dense value, and 8 for each sparse one.
std::uint64_t bytes_to_copy(const Dataset& source, std::size_t features);

// Returns the pieces of the copy, in order. They are plain memory, and have no reader.
std::vector<Piece> copy_to_memory(const Dataset& source, std::size_t features, ThreadPool& pool);

}  // namespace treering
