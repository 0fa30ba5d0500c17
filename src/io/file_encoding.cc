#include "io/file_encoding.h"

#include <algorithm>

#include "base/encoding.h"
#include "base/error.h"
#include "base/text.h"

namespace treering {

void FileEncoding::set(const std::string& given) {
  if (!is_encoding(given)) {
    refuse(
        "this system has no encoding {}\n  next: give a name that `iconv -l` lists, as in "
        "{}windows-1252, latin1, utf-16le or shift_jis",
        quote(given), option);
  }
  // Workers start in the middle of a file, so a decoder must not depend on what came before. In
  // these encodings, a shift sequence changes the meaning of all that follows it.
  const std::string lower = lower_case(given);
  if (lower.find("2022") != std::string::npos || lower == "utf-7" || lower == "utf7" ||
      convert("一", std::string(kUtf8), given).text.starts_with('\x0E')) {
    refuse("{}{} cannot be read in parts; convert the file with iconv", option, lower);
  }
  name = given;
}

void FileEncoding::refuse_line(const std::string& place, std::string_view line, std::size_t at,
                               std::string_view encoding) const {
  constexpr std::size_t kBytesBefore = 50;
  std::size_t from = at - std::min(at, kBytesBefore);
  while (from < at && !is_utf8(line.substr(from, at - from))) ++from;
  const std::string shown = quote((from > 0 ? "..." : "") + std::string(line.substr(from)));
  if (line.substr(at).starts_with('\0')) {
    refuse(
        "{}: the line has a NUL byte: {}\n  next: remove it; or if the file is UTF-16, add "
        "{}utf-16le or utf-16be. If it is not a text file, give CSV, TSV or libsvm",
        place, shown, option);
  }
  refuse(
      "{}: the line is not {}: {}\n  next: correct it; or if the file has another encoding, name "
      "that, as in {}windows-1252",
      place, encoding, shown, option);
}

}  // namespace treering
