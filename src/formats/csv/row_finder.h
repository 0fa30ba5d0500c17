#pragma once

// Finds the rows that start in any range of a file, though line breaks may lie inside quotes, and
// without reading the file from its top.

#include <cstdint>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/encoding.h"
#include "base/range.h"
#include "formats/csv/fields.h"
#include "io/text_file.h"

namespace treering {

inline constexpr std::size_t kMaxLineBytes = 64U << 20;

inline std::string_view without_line_end(std::string_view line) {
  while (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

// Ctrl-Z ends files from DOS.
inline bool is_blank(std::string_view line) {
  return line.find_first_not_of(" \r\x1A") == std::string_view::npos;
}

[[noreturn]] void refuse_long_line(const TextFile& file, std::uint64_t offset);

// Finds where rows start in a stretch of a file, which may begin and end inside a row. A start
// beyond the stretch is given as npos.
struct RowScanner {
  std::string_view text;
  Syntax syntax;
  bool at_end = false;  // of the file

  // Returns where the next row starts, or nothing if the quotes of the row at `at` are wrong.
  std::optional<std::size_t> after_row(std::size_t at, bool in_quotes = false) const;
  // Returns the first start at or after `wanted`, given that a row starts at `at`.
  std::size_t first_row_from(std::optional<std::size_t> at, std::size_t wanted) const;
  // The same without a known start. Returns nothing if the text before `wanted` is ambiguous.
  std::optional<std::size_t> deduce_start(std::size_t wanted) const;
};

// The text of the rows that start within one byte range of a file.
class ChunkText {
 public:
  // The rows that are not blank, without line ends. A row whose quotes are wrong is the last,
  // and is cut at its first line's end, so that a FieldReader fails on it.
  std::vector<std::string_view> rows() const;

  // From the first row's start to the last one's end.
  std::string_view text() const { return {buffer_.data() + text_.begin, text_.size()}; }

  // Where in the file a character of `text()` lies.
  std::uint64_t offset_of(const char* at) const {
    return origin_ + static_cast<std::uint64_t>(at - buffer_.data());
  }

  std::string place_of(const char* at) const { return file_->place_of(offset_of(at)); }

 private:
  friend class RowFinder;

  ChunkText(DataFile file, Range bytes);

  std::string_view from(std::size_t at) const { return {buffer_.data() + at, buffer_.size() - at}; }
  void read(std::size_t count);
  RowScanner scanner(const Syntax& syntax) const { return {from(0), syntax, at_end_}; }
  std::optional<std::size_t> after_whole_row(std::size_t at, const Syntax& syntax);
  void take_rows(std::size_t start, std::size_t end, const Syntax& syntax);

  DataFile file_;
  std::uint64_t origin_;  // the buffer's offset in the file
  Buffer<char> buffer_;
  bool at_end_ = false;  // if so, the buffer ends with a line feed
  Range text_;           // this and `rows_` are offsets in the buffer
  std::vector<Range> rows_;
};

// Threads may share it.
class RowFinder {
 public:
  // A row starts at `data_start`, and what lies before that is left out.
  RowFinder(DataFile file, const Syntax& syntax, std::uint64_t data_start)
      : file_(std::move(file)),
        syntax_(syntax),
        data_start_(data_start),
        known_starts_{data_start} {}

  // A row with unbalanced quotes is returned by the chunk in which it starts, and the parser
  // refuses it. The rows of later chunks are then unspecified.
  ChunkText read(Range bytes) const;

 private:
  std::uint64_t known_start_before(std::uint64_t offset) const;
  std::optional<ChunkText> read_looking_back(Range bytes, std::size_t reach) const;

  DataFile file_;
  Syntax syntax_;
  std::uint64_t data_start_;
  mutable std::mutex mutex_;
  mutable std::set<std::uint64_t> known_starts_;  // a cache of offsets at which rows start
};

}  // namespace treering
