#pragma once

// Guesses how text files are written. This is the folder's only public header: the parsers take a
// Dialect, and guess nothing about it. What the user's options say is never guessed.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/dialect.h"
#include "formats/options.h"

namespace treering {

struct Sniffed {
  std::optional<Dialect> dialect;   // nothing if all files are blank
  std::uint64_t head_checksum = 0;  // of the lines from which it was guessed
  // The first file's columns in which every point may be a thousands separator. It is empty if any
  // number shows the decimal mark.
  std::vector<std::size_t> doubtful_columns;
};

// Guesses the dialect from the first file that has lines. Only the decimal mark may need more
// files. A first line that has most of `known_columns` is a header.
Sniffed sniff(std::span<const DataFile> files, const DataOptions& options,
              std::span<const std::string> known_columns);

// Finds the header and the rows in any of those files. A later file may repeat the first one's
// header, with the columns in any order, or have none.
Layout layout_of(const TextFile& file, const Dialect& first, const DataOptions& options);

}  // namespace treering
