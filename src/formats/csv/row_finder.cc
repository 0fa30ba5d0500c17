#include "formats/csv/row_finder.h"

#include <algorithm>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/text.h"

namespace treering {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
constexpr std::size_t kOverhang = 1U << 14;  // bytes read past a range, to finish its last row

}  // namespace

void refuse_long_line(const TextFile& file, std::uint64_t offset) {
  refuse("{}: the line is longer than {}\n  next: check that the file has one row on each line",
         file.place_of(offset), count_of(kMaxLineBytes, "byte"));
}

std::optional<std::size_t> RowScanner::after_row(std::size_t at, bool in_quotes) const {
  const RowEnd end = find_row_end(text.substr(at), syntax, in_quotes);
  if (end.kind == RowEnd::kFound) return at + end.at + 1;
  if (end.kind == RowEnd::kMalformed || at_end) return std::nullopt;
  return kNone;
}

std::size_t RowScanner::first_row_from(std::optional<std::size_t> at, std::size_t wanted) const {
  while (at && *at < wanted) at = after_row(*at);
  return at.value_or(kNone);
}

// The text's first line break either ends a row or lies in quotes. This follows both readings.
// Mostly they meet, or one runs into a quote that cannot be there. Nothing if they do neither.
std::optional<std::size_t> RowScanner::deduce_start(std::size_t wanted) const {
  const std::size_t line = text.substr(0, wanted).find('\n');
  if (line == kNone) return std::nullopt;
  std::optional<std::size_t> outside = line + 1;
  std::optional<std::size_t> inside;
  if (syntax.quoting != Quoting::kNone) inside = after_row(line, true);
  while (outside && inside && outside != inside) {
    std::optional<std::size_t>& behind = *outside < *inside ? outside : inside;
    if (behind.value() >= wanted) return std::nullopt;
    behind = after_row(behind.value());
  }
  return first_row_from(outside ? outside : inside, wanted);
}

ChunkText::ChunkText(DataFile file, Range bytes) : file_(std::move(file)), origin_(bytes.begin) {
  read(bytes.size() + kOverhang);
}

std::vector<std::string_view> ChunkText::rows() const {
  std::vector<std::string_view> rows;
  rows.reserve(rows_.size());
  for (const Range row : rows_) rows.emplace_back(buffer_.data() + row.begin, row.size());
  return rows;
}

void ChunkText::read(std::size_t count) {
  buffer_.reserve(buffer_.size() + count + 1);
  at_end_ = !file_->append(origin_ + buffer_.size(), count, buffer_);
  if (at_end_ && (buffer_.empty() || buffer_.back() != '\n')) buffer_.push_back('\n');
}

std::optional<std::size_t> ChunkText::after_whole_row(std::size_t at, const Syntax& syntax) {
  while (true) {
    const std::optional<std::size_t> next = scanner(syntax).after_row(at);
    const std::size_t length = std::min(next.value_or(at), buffer_.size()) - at;
    if (length > kMaxLineBytes) refuse_long_line(*file_, origin_ + at);
    if (next != kNone) return next;
    read(length + kOverhang);
  }
}

void ChunkText::take_rows(std::size_t start, std::size_t end, const Syntax& syntax) {
  if (start >= end) return;
  text_ = {start, start};
  for (bool well_formed = true; well_formed && text_.end < end;) {
    const std::size_t at = text_.end;
    const std::optional<std::size_t> next = after_whole_row(at, syntax);
    well_formed = next.has_value();
    text_.end = next ? *next : after_whole_row(at, {.quoting = Quoting::kNone}).value();
    const std::string_view row = without_line_end(from(at).substr(0, text_.end - 1 - at));
    if (!is_blank(row)) rows_.push_back({at, at + row.size()});
  }
}

std::uint64_t RowFinder::known_start_before(std::uint64_t offset) const {
  const std::scoped_lock lock(mutex_);
  return *std::prev(known_starts_.upper_bound(offset));
}

// Returns nothing if the `reach` bytes before the range do not show where its first row starts.
std::optional<ChunkText> RowFinder::read_looking_back(Range bytes, std::size_t reach) const {
  const std::uint64_t known = known_start_before(bytes.begin);
  const std::size_t wanted = std::min(reach, bytes.begin - known);
  ChunkText chunk(file_, {bytes.begin - wanted, bytes.end});
  const std::size_t end = std::min(wanted + bytes.size(), chunk.buffer_.size());
  if (wanted >= end) return chunk;
  if (wanted > 0 && chunk.from(wanted - 1).find('\n') >= bytes.size()) return chunk;
  const RowScanner scanner = chunk.scanner(syntax_);
  const std::optional<std::size_t> start =
      chunk.origin_ == known ? scanner.first_row_from(0, wanted) : scanner.deduce_start(wanted);
  if (!start) return std::nullopt;
  chunk.take_rows(*start, end, syntax_);
  const std::scoped_lock lock(mutex_);
  if (chunk.text_.size() > 0) known_starts_.insert(chunk.origin_ + chunk.text_.end);
  return chunk;
}

ChunkText RowFinder::read(Range bytes) const {
  bytes.begin = std::max(bytes.begin, data_start_);
  bytes.end = std::max(bytes.begin, bytes.end);
  // Look back further than a quoted field can be long, so that text without quotes is unambiguous.
  const std::size_t reach = kMaxMultilineFieldBytes + kMaxMultilineFieldBytes / 16 + 1;
  for (const std::size_t times : {1U, 4U, 16U}) {
    if (auto chunk = read_looking_back(bytes, times * reach)) return std::move(*chunk);
  }
  // It is still ambiguous, as when every quoted field is one separator. Read on from a known row.
  for (std::uint64_t at = 0; (at = known_start_before(bytes.begin)) + reach < bytes.begin;) {
    check_interrupt();
    const ChunkText passed = read_looking_back({at, at + reach}, 0).value();
    if (passed.text_.size() == 0) refuse("{} became shorter while it was read", file_->name());
    if (passed.origin_ + passed.text_.end > bytes.begin) {
      const std::uint64_t start = passed.origin_ + passed.text_.end;
      return read_looking_back({start, std::max(start, bytes.end)}, 0).value();
    }
  }
  return read_looking_back(bytes, reach).value();
}

}  // namespace treering
