#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/csv/fields.h"
#include "io/text_file.h"

namespace treering {

// The first lines of a file, from which its dialect and layout are guessed.
class Head {
 public:
  static constexpr std::size_t kRows = 200;

  struct Row {
    std::string_view text;  // as it is written
    std::vector<std::string> cells;
    std::uint64_t start = 0;  // this and `end` are offsets in the file
    std::uint64_t end = 0;
    bool well_formed = true;
    bool after_blank = false;
  };

  // Skips `skip_lines` lines or, if that is not given, any comments and a `sep=` line.
  Head(const TextFile& file, std::optional<std::uint32_t> skip_lines);

  // Where the rows start in the file, and how many lines with text stand above them.
  std::uint64_t start() const { return start_; }
  std::size_t skipped_lines() const { return skipped_lines_; }

  std::optional<char> declared_separator() const { return declared_separator_; }

  // The last skipped comment, if any. NumPy writes a header as a comment.
  const std::string& last_comment() const { return last_comment_; }

  // The first kRows lines or rows that are not blank. Their text belongs to this object.
  std::vector<std::string_view> lines() const;
  std::vector<Row> rows(const Syntax& syntax) const;

 private:
  void read_lines(const TextFile& file);
  bool skips(std::string_view line);

  Buffer<char> text_;  // whole lines, from `start_` on
  bool whole_file_ = false;
  std::uint64_t start_ = 0;
  std::size_t skipped_lines_ = 0;
  std::optional<char> declared_separator_;
  std::string last_comment_;
};

}  // namespace treering
