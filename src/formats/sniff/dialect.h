#pragma once

#include <cstdint>
#include <string>
#include <tuple>

#include "formats/sniff/layout.h"

namespace treering {

// How a set of files is written, as its first lines show.
struct Dialect {
  std::string path;  // of the file that was looked at
  bool libsvm = false;
  Syntax syntax;
  Spelling spelling;
  bool point_is_doubtful = false;  // its points may all separate thousands
  Layout layout;                   // that file's own
  std::uint32_t labels = 0;        // in libsvm's first row
  bool queries = false;            // whether that has a qid

  auto fields() {
    return std::tie(path, libsvm, syntax, spelling, point_is_doubtful, layout, labels, queries);
  }
};

// All but the decimal mark, unless the options give it. `head` must have lines.
Dialect guess_dialect(const std::string& path, const Head& head, const HeaderHints& hints);

}  // namespace treering
