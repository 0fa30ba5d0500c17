#include "formats/sniff/sniff.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "formats/column_names.h"
#include "formats/csv/row_finder.h"
#include "formats/sniff/decimal_mark.h"
#include "formats/sniff/layout.h"

namespace treering {
namespace {

// The columns that are ignored or categorical. A name that matches no column is refused later.
std::vector<std::size_t> unread_columns(const Layout& layout, const DataOptions& options) {
  std::vector<std::size_t> columns;
  for (const auto* names : {&options.ignore, &options.categorical}) {
    for (const std::string& name : *names) {
      std::optional<std::size_t> column = find_name(layout.header, name);
      if (!column) column = parse_as<std::size_t>(name);
      if (column) columns.push_back(*column);
    }
  }
  return columns;
}

// Reads on, for 8 MiB at most, until a number shows the decimal mark.
void guess_decimal_mark(std::span<const DataFile> files, const DataOptions& options,
                        Sniffed& found) {
  constexpr std::size_t kStepBytes = 1U << 16;
  constexpr int kMostSteps = 128;
  Dialect& first = found.dialect.value();
  const Syntax& syntax = first.syntax;
  const std::string_view signs_of_a_mark = syntax.separator == ',' ? ".\"'" : ".,";
  DecimalMarkPoll poll(first.spelling);
  std::vector<std::size_t> doubtful;
  int steps = 0;
  for (const DataFile& file : files) {
    if (steps++ >= kMostSteps) break;
    const Layout layout = layout_of(*file, first, options);
    poll.start_file(unread_columns(layout.header.empty() ? first.layout : layout, options));
    for (std::uint64_t at = layout.data_start; steps < kMostSteps; ++steps) {
      const ChunkText chunk = RowFinder(file, syntax, at).read({at, at + kStepBytes});
      if (chunk.text().empty()) break;
      at += chunk.text().size();
      if (chunk.text().find_first_of(signs_of_a_mark) == std::string_view::npos) continue;
      for (const std::string_view row : chunk.rows()) poll.add_row(split_fields(row, syntax));
      if (const std::optional<char> mark = poll.result()) {
        first.spelling.point = *mark;
        return;
      }
    }
    if (file->name() == first.path) doubtful = poll.doubtful_columns();
  }
  if (!options.thousands) found.doubtful_columns = std::move(doubtful);
  // Where semicolons separate, 1.200 may well mean 1200. Assuming a decimal comma makes the parser
  // refuse such a cell, so that it is never misread.
  first.point_is_doubtful = syntax.separator == ';' && poll.saw_doubtful_points();
  if (first.point_is_doubtful) first.spelling.point = ',';
}

}  // namespace

Sniffed sniff(std::span<const DataFile> files, const DataOptions& options,
              std::span<const std::string> known_columns) {
  Sniffed found;
  for (const DataFile& file : files) {
    const Head head(*file, options.skip_lines);
    const std::vector<std::string_view> lines = head.lines();
    if (lines.empty()) continue;
    found.dialect = guess_dialect(file->name(), head, {options, known_columns});
    for (const std::string_view line : lines)
      found.head_checksum = checksum(std::as_bytes(std::span(line)), found.head_checksum);
    break;
  }
  const bool mark_is_given = options.point || options.thousands == '.' || options.thousands == ',';
  if (found.dialect && !found.dialect->libsvm && !mark_is_given)
    guess_decimal_mark(files, options, found);
  return found;
}

Layout layout_of(const TextFile& file, const Dialect& first, const DataOptions& options) {
  if (file.name() == first.path) return first.layout;
  const Head head(file, options.skip_lines);
  if (first.libsvm) return {.data_start = head.start()};
  const HeaderHints hints{options, first.layout.header, true};
  if (first.layout.width > 1 && !head.lines().empty() &&
      usual_width(head.rows(first.syntax)) == 1) {
    const Dialect own = guess_dialect(file.name(), head, hints);
    if (!own.libsvm && own.layout.width == first.layout.width) {
      refuse("{} separates its fields with {}, but {} with {}; write them all in one way",
             file.name(), quote({&own.syntax.separator, 1}), first.path,
             quote({&first.syntax.separator, 1}));
    }
  }
  return find_layout(head, first.syntax, hints);
}

}  // namespace treering
