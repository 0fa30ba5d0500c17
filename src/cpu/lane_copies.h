#pragma once

#include <cstdint>
#include <vector>

#include "base/buffer.h"
#include "base/threads.h"
#include "cpu/binned_matrix.h"

namespace treering {

// A cache of column-major copies of the lanes that split the most rows, for a matrix too large to
// keep them all. Partitioning reads such a copy several times as fast as a row-major panel.
class LaneCopies {
 public:
  LaneCopies(const BinnedMatrix& matrix, ThreadPool& pool);

  // Decays the counts of use, so that recent trees count most.
  void start_tree();

  // Counts a split of this many rows on the lane. It may invalidate any earlier result of `codes`.
  void note_use(std::size_t lane, std::size_t rows);

  BinnedMatrix::Codes codes(std::size_t lane) const;

 private:
  struct Lane {
    double use = 0;  // in passes over all rows
    Buffer<std::uint8_t> copy;
  };

  const BinnedMatrix& matrix_;
  ThreadPool& pool_;
  std::vector<Lane> lanes_;
  std::vector<std::size_t> copied_;
};

}  // namespace treering
