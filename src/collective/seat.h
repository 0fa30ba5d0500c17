#pragma once

#include <cstddef>

namespace treering {

// A worker's rank and the number of workers, which together decide its shard of a file.
struct Seat {
  std::size_t rank = 0;
  std::size_t size = 1;

  bool operator==(const Seat&) const = default;
};

}  // namespace treering
