#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "formats/options.h"
#include "formats/sniff/head.h"

namespace treering {

// Where a file's header and rows are.
struct Layout {
  std::uint32_t width = 0;
  std::vector<std::string> header;  // empty if there is none
  std::string header_line;          // as it is written, if no row could be the same
  bool header_is_guess = false;     // only the look of the first lines speaks for it
  bool row_names = false;           // rows have a field in front that the header's line lacks
  bool trailing_separators = false;
  std::uint64_t skipped_lines = 0;  // titles and comments
  std::uint64_t table_start = 0;
  std::uint64_t data_start = 0;

  void take_header_as_row() {
    header.clear();
    header_line.clear();
    data_start = table_start;
  }

  auto fields() {
    return std::tie(width, header, header_line, header_is_guess, row_names, trailing_separators,
                    skipped_lines, table_start, data_start);
  }
};

// What is known of a header before the file is looked at.
struct HeaderHints {
  const DataOptions& options;
  std::span<const std::string> known_columns;  // a line with most of them is a header
  bool only_known = false;                     // and no other line is

  // Whether the names alone show that it is one.
  bool recognise(const std::vector<std::string>& cells) const;
};

// The number of fields that most rows have, of those with several. 1 if none has.
std::size_t usual_width(std::span<const Head::Row> rows);

Layout find_layout(const Head& head, const Syntax& syntax, const HeaderHints& hints);

}  // namespace treering
