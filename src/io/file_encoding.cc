#include "io/file_encoding.h"

#include <algorithm>

#include "base/encoding.h"
#include "base/phrase.h"
#include "base/text.h"

namespace treering {

void check_file_encoding(const std::string& name) {
  if (!is_encoding(name)) {
    throw OptionError(
        phrase("this system has no encoding {}\n  next: give a name that `iconv -l` lists, as in "
               "{}, latin1, utf-16le or shift_jis",
               quote(name), Option{"encoding", "windows-1252"}));
  }
  // Workers start in the middle of a file, so a decoder must not depend on what came before. In
  // these encodings, a shift sequence changes the meaning of all that follows it.
  const std::string lower = lower_case(name);
  if (lower.find("2022") != std::string::npos || lower == "utf-7" || lower == "utf7" ||
      convert("一", std::string(kUtf8), name).text.starts_with('\x0E')) {
    throw OptionError(phrase("{} cannot be read in parts; convert the file with iconv",
                             Option{"encoding", lower}));
  }
}

void refuse_undecodable_line(const std::string& place, std::string_view line, std::size_t at,
                             std::string_view encoding) {
  constexpr std::size_t kBytesBefore = 50;
  std::size_t from = at - std::min(at, kBytesBefore);
  while (from < at && !is_utf8(line.substr(from, at - from))) ++from;
  const std::string shown = quote((from > 0 ? "..." : "") + std::string(line.substr(from)));
  if (line.substr(at).starts_with('\0')) {
    throw OptionError(
        phrase("{}: the line has a NUL byte: {}\n  next: remove it; or if the file is UTF-16, add "
               "{} or utf-16be. If it is not a text file, give CSV, TSV or libsvm",
               place, shown, Option{"encoding", "utf-16le"}));
  }
  throw OptionError(phrase(
      "{}: the line is not {}: {}\n  next: correct it; or if the file has another encoding, name "
      "that, as in {}",
      place, encoding, shown, Option{"encoding", "windows-1252"}));
}

}  // namespace treering
