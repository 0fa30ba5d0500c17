#pragma once

#include <cstdint>
#include <vector>

#include "base/buffer.h"
#include "base/threads.h"
#include "cpu/binned_matrix.h"

namespace treering {

// Partitioning is several times as fast on a lane whose codes lie together as on the rows of its
// panel. Where the matrix could not afford that for all, the lanes that split most rows get a copy.
class LaneCopies {
 public:
  LaneCopies(const BinnedMatrix& matrix, ThreadPool& pool);

  // So that recent trees count most.
  void start_tree();

  // For a split of that many rows. It may make `codes` of any lane invalid.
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
