#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/file_set.h"
#include "formats/roles.h"

namespace treering {

// The roles of the columns of one file, which may have them in an order of its own.
struct Binding {
  Syntax syntax;
  Spelling spelling;
  std::vector<std::string> names;
  std::vector<std::int32_t> targets;
  RowForm form;
  std::uint64_t data_start = 0;      // the first byte after the header
  std::string header_line;           // see Layout
  std::size_t needed_columns = 0;    // later columns have no name, and rows may omit them
  bool trailing_separators = false;  // a row may end with extra empty fields
  bool quoting_is_guess = false;
  std::vector<std::size_t> kept;  // the columns of `DataOptions::keep`
};

enum class Match : std::uint8_t {
  kSameColumns,
  kNeededColumns,  // the file may have extra columns, and may lack the weight
};

// Returns the target of each column in the header of the file `path`.
std::vector<std::int32_t> match_by_name(const std::string& path, std::vector<std::string> header,
                                        const Roles& roles, Match match);

Binding bind_file(const TextFile& file, const FileSet& source, const Roles& roles, Match match);

// The features in the source's `doubtful_columns`, in ascending order.
std::vector<std::uint32_t> doubtful_features(const FileSet& source, const Roles& roles);

}  // namespace treering
