#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "formats/cells/cells.h"
#include "formats/csv/fields.h"
#include "io/arrow_tables.h"

namespace treering {

// Where a file's header and rows are.
struct Layout {
  // A column of vectors, whose items are `width` consecutive columns of the header.
  struct Vector {
    std::string name;
    std::size_t first = 0;
    std::size_t width = 0;

    auto fields() { return std::tie(name, first, width); }
  };

  std::uint32_t width = 0;
  std::vector<std::string> header;  // empty if there is none
  std::string header_line;          // its raw text, if no row could have the same
  bool header_is_guess = false;     // no option and no known name confirms the header
  bool row_names = false;           // rows start with a name that the header lacks, as in R
  bool trailing_separators = false;
  std::uint64_t skipped_lines = 0;  // titles and comments
  std::uint64_t table_start = 0;
  std::uint64_t data_start = 0;
  std::vector<Vector> vectors;
  std::vector<std::string>
      index_columns;  // pandas wrote them for its index, so they are no features

  auto fields() {
    return std::tie(width, header, header_line, header_is_guess, row_names, trailing_separators,
                    skipped_lines, table_start, data_start, vectors, index_columns);
  }
};

// How a set of files is written, as its first lines show.
struct Dialect {
  std::string path;                    // of the file that was sniffed
  std::optional<Container> container;  // nothing for text
  bool libsvm = false;
  Syntax syntax;
  Spelling spelling;
  bool point_is_doubtful = false;  // every point may be a thousands separator
  Layout layout;                   // of that file; later files may differ
  std::uint32_t labels = 0;        // how many the first libsvm row has
  bool queries = false;            // whether that row has a qid

  auto fields() {
    return std::tie(path, container, libsvm, syntax, spelling, point_is_doubtful, layout, labels,
                    queries);
  }
};

}  // namespace treering
