#pragma once

// Neighbouring dense columns whose bins occur in at most 256 combinations share one byte, and a row
// then costs one update for all of them. That holds for one-hot columns, and for a few flags or
// small counts. Nothing is lost, so each worker bundles as suits its own rows.

#include <cstdint>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "base/threads.h"
#include "binning/bin_layout.h"

namespace treering {

struct Bundle {
  Range columns;

  // The rest is empty for a single column, whose codes are its bins.
  Buffer<std::uint8_t> codes;  // by row
  // The slots of code 0, and for each code those of its slots that are not among them.
  std::vector<std::uint32_t> usual_slots;
  std::vector<std::vector<std::uint32_t>> other_slots;

  bool is_plain() const { return columns.size() == 1; }

  // For a column of a bundle that is not plain.
  std::uint32_t bin_of(std::size_t code, std::size_t column, const BinLayout& layout) const;
};

// Covers the dense columns, in order. `bins` has them column by column.
std::vector<Bundle> make_bundles(const BinLayout& layout, std::span<const std::uint8_t> bins,
                                 ThreadPool& pool);

}  // namespace treering
