#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/sniff/dialect.h"
#include "io/file_list.h"

namespace treering {

// The files behind one --data or --valid.
struct FileSet {
  std::vector<DataFile> files;
  DataOptions options;
  std::optional<Dialect> dialect;  // nothing if all files are blank
  std::uint64_t fingerprint = 0;   // of the sizes and first lines: tells other data from the same
  // The first file's columns whose points may all separate thousands, if no number shows the mark.
  std::vector<std::size_t> doubtful_columns;

  // `known_columns` are names that would mark a first line as a header.
  FileSet(const std::string& pattern, DataOptions given,
          std::span<const std::string> known_columns = {});

  // Later files may repeat the first one's header, in any order, or carry on without one.
  Layout layout_of(const TextFile& file) const;

 private:
  void guess_decimal_mark(Dialect& first);
};

}  // namespace treering
