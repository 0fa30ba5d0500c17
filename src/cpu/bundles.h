#pragma once

// Neighbouring dense columns whose bins occur in at most 256 combinations are encoded in one byte,
// so a row costs one histogram update for all of them. This helps with one-hot columns, flags and
// small counts. The encoding is lossless, so each worker can choose the bundles for its own shard.

#include <cstdint>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "base/threads.h"
#include "binning/bin_layout.h"

namespace treering {

struct Bundle {
  Range columns;

  // The fields below are empty for a single column, whose codes are just its bins.
  Buffer<std::uint8_t> codes;  // by row
  // `usual_slots` has each column's histogram slot under code 0. `other_slots[code]` lists the
  // slots in which that code differs from them.
  std::vector<std::uint32_t> usual_slots;
  std::vector<std::vector<std::uint32_t>> other_slots;

  bool is_plain() const { return columns.size() == 1; }

  auto fields() { return std::tie(columns.begin, columns.end, usual_slots, other_slots); }

  // Decodes one column's bin from a code. The bundle must have more than one column.
  std::uint32_t bin_of(std::size_t code, std::size_t column, const BinLayout& layout) const;
};

// Partitions the dense columns into bundles, in order. `bins` holds their bins, column-major.
// Unless it `keeps_bins`, it releases the memory of the columns that it has bundled.
std::vector<Bundle> make_bundles(const BinLayout& layout, std::span<std::uint8_t> bins,
                                 bool keeps_bins, ThreadPool& pool);

}  // namespace treering
