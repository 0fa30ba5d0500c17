#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace treering {

// What the user says about the encoding of data files, and the errors that refer to it.
struct FileEncoding {
  std::optional<std::string> name;     // as iconv knows it; a byte-order mark overrides it
  std::string option = "--encoding ";  // what the user writes in front of a name

  // Refuses an encoding that files cannot be read in.
  void set(const std::string& given);

  // `line` is the text of the line at `place`, as far as it is known, and `at` is where in it the
  // first byte lies that is a NUL, or is not in `encoding`.
  [[noreturn]] void refuse_line(const std::string& place, std::string_view line, std::size_t at,
                                std::string_view encoding) const;
};

}  // namespace treering
