#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/arrow/column.h"
#include "formats/dialect.h"
#include "formats/options.h"
#include "io/text_file.h"

namespace treering {

// The files of one training or validation set, and how they are written.
struct FileSet {
  std::vector<DataFile> files;
  DataOptions options;
  std::optional<Dialect> dialect;  // nothing if all files are blank
  std::uint64_t fingerprint = 0;   // of the first lines or the first footer, and the files' sizes
  // The first file's columns in which every point may be a thousands separator. It is empty if any
  // number shows the decimal mark.
  std::vector<std::size_t> doubtful_columns;
  std::map<std::string, ValueKind> partitions;  // the keys of folders that are columns
};

}  // namespace treering
