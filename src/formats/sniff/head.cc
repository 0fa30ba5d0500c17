#include "formats/sniff/head.h"

#include <algorithm>

#include "base/interrupt.h"
#include "base/text.h"
#include "formats/csv/row_finder.h"

namespace treering {
namespace {

constexpr std::size_t kUsualBytes = 1U << 17;
constexpr std::size_t kFewestLines = 8;
constexpr std::size_t kBytesForFewest = 8U << 20;  // beyond this, one line is enough

// Takes the first line, without its end, off the front of whole lines.
std::string_view take_line(std::string_view& lines) {
  const std::string_view line = lines.substr(0, lines.find('\n'));
  lines.remove_prefix(line.size() + 1);
  return without_line_end(line);
}

}  // namespace

Head::Head(const TextFile& file, std::optional<std::uint32_t> skip_lines) {
  file.append(0, kByteOrderMark.size(), text_);
  if (std::ranges::equal(text_, kByteOrderMark)) start_ = kByteOrderMark.size();
  std::uint32_t to_skip = skip_lines.value_or(0);
  for (bool moved = true; moved;) {
    check_interrupt();
    read_lines(file);
    moved = false;
    for (std::string_view rest(text_.data(), text_.size()); !rest.empty(); moved = true) {
      const std::size_t before = rest.size();
      const std::string_view line = take_line(rest);
      if (to_skip > 0) {
        --to_skip;
      } else if (!is_blank(line) && (skip_lines || !skips(line))) {
        break;
      }
      skipped_lines_ += is_blank(line) ? 0 : 1;
      start_ += before - rest.size();
    }
  }
}

void Head::read_lines(const TextFile& file) {
  text_.clear();
  std::size_t lines = 0;
  do {
    const std::size_t held = text_.size();
    if (held > kMaxLineBytes) refuse_long_line(file, start_);
    whole_file_ = !file.append(start_ + held, std::max(held, kUsualBytes), text_);
    lines += static_cast<std::size_t>(std::ranges::count(std::span(text_).subspan(held), '\n'));
  } while (!whole_file_ && lines < (text_.size() < kBytesForFewest ? kFewestLines : 1));
  if (whole_file_ && !text_.empty()) text_.push_back('\n');
  text_.resize(std::string_view(text_.data(), text_.size()).rfind('\n') + 1);
  file.require_text({text_.data(), text_.size()}, start_);
}

bool Head::skips(std::string_view line) {
  // Not every line that starts with '#' is a comment: it may be a colour, or a column's name.
  if (line == "#" || line.starts_with("# ") || line.starts_with("##")) {
    last_comment_ = line;
    return true;
  }
  // Excel declares the separator in a line such as sep=; which may be quoted or padded.
  if (line.starts_with('"')) line.remove_prefix(1);
  if (line.size() > 4 && lower_case(std::string(line.substr(0, 4))) == "sep=" &&
      line.find_first_not_of(std::string{line[4], '"'}, 4) == std::string_view::npos) {
    declared_separator_ = line[4];
    return true;
  }
  return false;
}

std::vector<std::string_view> Head::lines() const {
  std::vector<std::string_view> lines;
  for (std::string_view rest(text_.data(), text_.size()); !rest.empty() && lines.size() < kRows;) {
    if (const std::string_view line = take_line(rest); !is_blank(line)) lines.push_back(line);
  }
  return lines;
}

std::vector<Head::Row> Head::rows(const Syntax& syntax) const {
  std::vector<Row> rows;
  const std::string_view text(text_.data(), text_.size());
  bool after_blank = false;
  for (std::size_t at = 0; at < text.size() && rows.size() < kRows;) {
    const std::string_view rest = text.substr(at);
    const RowEnd end = find_row_end(rest, syntax);
    if (end.kind == RowEnd::kNeedsMore && !whole_file_ && !rows.empty()) break;
    const std::size_t length = end.kind == RowEnd::kFound ? end.at : rest.find('\n');
    const std::string_view row = without_line_end(rest.substr(0, length));
    if (!is_blank(row)) {
      rows.push_back({row, split_fields(row, syntax), start_ + at, start_ + at + length + 1,
                      end.kind == RowEnd::kFound, after_blank});
    }
    after_blank = is_blank(row);
    at += length + 1;
  }
  return rows;
}

}  // namespace treering
