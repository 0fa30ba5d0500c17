#pragma once

// Turns bins back into values, each of which falls into the bin that it came from. Training sees
// only bins, so a worker can make a new device from the rows that it keeps without reading them.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "binning/bin_layout.h"

namespace treering {

// A device's bins for some rows, in the host's memory.
struct HostBins {
  // A column that has a cell of one or two bytes for each row.
  struct Cells {
    std::uint32_t column = 0;
    const std::uint8_t* first = nullptr;
    std::size_t stride = 1;  // in bytes
    bool two_bytes = false;
    std::vector<std::uint32_t> bins;  // for each value of a cell; if empty, the cells are the bins
  };

  std::size_t rows = 0;
  std::vector<Cells> cells;

  // The other columns have an entry for each value that is present.
  const std::uint64_t* starts = nullptr;  // of each row's entries; null if there are none
  std::variant<const std::uint16_t*, const std::uint32_t*> entries;
  std::vector<std::uint32_t> slots;  // the histogram slot for each value of an entry

  std::shared_ptr<const void> storage;  // keeps all that alive

  // If it is set, the bins are a page that may be on disk. Only `rows` is valid, and this returns
  // the rest.
  std::function<HostBins()> load;
};

// Features that have no column are missing in the result.
Piece values_of_bins(HostBins bins, const BinLayout& layout, std::size_t features, bool sparse);

}  // namespace treering
