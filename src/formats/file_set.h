#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/dialect.h"
#include "formats/options.h"
#include "io/file_list.h"

namespace treering {

// The files of one training or validation set, and how they are written.
struct FileSet {
  std::vector<DataFile> files;
  DataOptions options;
  std::optional<Dialect> dialect;             // nothing if all files are blank
  std::uint64_t fingerprint = 0;              // of the files' sizes and the first lines
  std::vector<std::size_t> doubtful_columns;  // see Sniffed

  // `known_columns` are names that would mark a first line as a header.
  FileSet(const std::string& pattern, DataOptions given,
          std::span<const std::string> known_columns = {});
};

}  // namespace treering
