#pragma once

#include <span>
#include <string>
#include <vector>

#include "formats/dialect.h"
#include "formats/options.h"
#include "formats/sniff/head.h"

namespace treering {

// What is known of a header before the file is looked at.
struct HeaderHints {
  const DataOptions& options;
  std::span<const std::string> known_columns;  // a line with most of them is a header
  bool only_known = false;                     // and no other line is

  // Whether the names alone show that `cells` are a header.
  bool recognise(const std::vector<std::string>& cells) const;
};

// The most common number of fields among the rows that have several, or 1 if no row has.
std::size_t usual_width(std::span<const Head::Row> rows);

Layout find_layout(const Head& head, const Syntax& syntax, const HeaderHints& hints);

// Guesses all but the decimal mark, which needs more rows. `head` must have lines.
Dialect guess_dialect(const std::string& path, const Head& head, const HeaderHints& hints);

}  // namespace treering
