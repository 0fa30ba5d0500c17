#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "data/piece.h"

namespace treering {

// A file with no name, for values that need not fit in memory. It lasts as long as its pieces do.
class Spill {
 public:
  // Unless `takes_gpu_rows`, tables copy such rows within their GPU, and not to the file.
  explicit Spill(const std::string& folder, bool takes_gpu_rows = false);

  bool takes_gpu_rows() const { return takes_gpu_rows_; }

  // A copy of `source` that is read from the file. Dense rows must have all `features`.
  Piece keep(const Piece& source, std::size_t features);

  class File;

 private:
  std::shared_ptr<File> file_;
  bool takes_gpu_rows_;
};

}  // namespace treering
