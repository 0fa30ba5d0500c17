#pragma once

// Finds the files' format, and guesses how text is written. This is the folder's only public
// header: the parsers take a Dialect, and guess nothing about it. What the user's options say is
// never guessed.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/file_set.h"
#include "io/file_list.h"

namespace treering {

// Lists the files of `pattern`, and guesses the dialect from the first that has lines. Only the
// decimal mark may need more files. A first line that has most of `known_columns` is a header.
FileSet sniff(const std::string& pattern, const DataOptions& options,
              std::span<const std::string> known_columns = {});

// The same for files that are listed already.
FileSet sniff(const std::string& pattern, std::vector<DataFile> files, const DataOptions& options,
              std::span<const std::string> known_columns);

// Finds the header and the rows in any of those files. A later file may repeat the first one's
// header, with the columns in any order, or have none.
Layout layout_of(const TextFile& file, const Dialect& first, const DataOptions& options);

}  // namespace treering
