#include "formats/sniff/sniff.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "formats/arrow/header.h"
#include "formats/column_names.h"
#include "formats/csv/column_types.h"
#include "formats/csv/row_finder.h"
#include "formats/sniff/layout.h"

namespace treering {
namespace {

// The columns that are ignored or categorical. A name that matches no column is refused later.
std::set<std::size_t> unread_columns(const Layout& layout, const DataOptions& options) {
  std::set<std::size_t> columns;
  for (const auto* names : {&options.ignore, &options.categorical}) {
    for (const std::string& name : *names) {
      std::optional<std::size_t> column = find_name(layout.header, name);
      if (!column) column = parse_as<std::size_t>(name);
      if (column) columns.insert(*column);
    }
  }
  return columns;
}

// What one column says about the decimal mark. Only numbers that allow one reading have a vote.
struct Votes {
  std::int64_t commas_over_points = 0;
  CellCounts counts;
  bool doubtful_point = false;  // a number had a point that may separate thousands
};

void add_votes(std::vector<Votes>& columns, std::span<const std::string> cells,
               const Spelling& spelling) {
  columns.resize(std::max(columns.size(), cells.size()));
  for (std::size_t column = 0; column < cells.size(); ++column) {
    const std::string& cell = cells[column];
    Votes& votes = columns[column];
    const char mark = cell.find(',') == std::string::npos ? '.' : ',';
    if (!to_number(cell, mark)) {
      float unused = 0;
      votes.counts.words += classify(cell, unused, spelling) == CellKind::kWord ? 1 : 0;
      continue;
    }
    ++votes.counts.numbers;
    if (has_thousands(cell, mark)) {
      votes.doubtful_point = votes.doubtful_point || mark == '.';
    } else if (cell.find(mark) != std::string::npos) {
      votes.commas_over_points += mark == ',' ? 1 : -1;
    }
  }
}

struct Tally {
  std::optional<char> mark;  // nothing while the vote is tied
  std::vector<std::size_t> doubtful_columns;
};

// Text columns do not vote: a list such as "1,2" must not turn another column's 1,200 into 1.2.
Tally count_votes(std::span<const Votes> columns, const std::set<std::size_t>& unread) {
  Tally tally;
  std::int64_t lead = 0;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (judge_by_cells(columns[i].counts) == ColumnType::kText || unread.contains(i)) continue;
    lead += columns[i].commas_over_points;
    if (columns[i].doubtful_point) tally.doubtful_columns.push_back(i);
  }
  if (lead != 0) tally.mark = lead > 0 ? ',' : '.';
  return tally;
}

// Reads up to 8 MiB of rows, until a number shows the decimal mark.
void guess_decimal_mark(FileSet& found) {
  constexpr std::size_t kStepBytes = 1U << 16;
  constexpr int kMostSteps = 128;
  const DataOptions& options = found.options;
  Dialect& first = found.dialect.value();
  const Syntax& syntax = first.syntax;
  const std::string_view signs_of_a_mark = syntax.separator == ',' ? ".\"'" : ".,";
  bool saw_doubtful_points = false;
  std::vector<std::size_t> doubtful;
  int steps = 0;
  for (const DataFile& file : found.files) {
    if (steps++ >= kMostSteps) break;
    const Layout layout = layout_of(*file, first, options);
    const auto unread = unread_columns(layout.header.empty() ? first.layout : layout, options);
    std::vector<Votes> votes;
    Tally tally;
    for (std::uint64_t at = layout.data_start; steps < kMostSteps; ++steps) {
      const ChunkText chunk = RowFinder(file, syntax, at).read({at, at + kStepBytes});
      if (chunk.text().empty()) break;
      at += chunk.text().size();
      if (chunk.text().find_first_of(signs_of_a_mark) == std::string_view::npos) continue;
      for (const std::string_view row : chunk.rows())
        add_votes(votes, split_fields(row, syntax), first.spelling);
      tally = count_votes(votes, unread);
      if (tally.mark) {
        first.spelling.point = *tally.mark;
        return;
      }
    }
    saw_doubtful_points |= !tally.doubtful_columns.empty();
    if (file->name() == first.path) doubtful = tally.doubtful_columns;
  }
  if (!options.thousands) found.doubtful_columns = std::move(doubtful);
  // Where semicolons separate, 1.200 may well mean 1200. Assuming a decimal comma makes the parser
  // refuse such a cell, so that it is never misread.
  first.point_is_doubtful = syntax.separator == ';' && saw_doubtful_points;
  if (first.point_is_doubtful) first.spelling.point = ',';
}

void describe_text(FileSet& found, std::span<const std::string> known_columns) {
  const DataOptions& options = found.options;
  for (const DataFile& file : found.files) {
    const Head head(*file, options.skip_lines);
    const std::vector<std::string_view> lines = head.lines();
    if (lines.empty()) continue;
    found.dialect = guess_dialect(file->name(), head, {options, known_columns});
    for (const std::string_view line : lines)
      found.fingerprint = checksum(std::as_bytes(std::span(line)), found.fingerprint);
    break;
  }
  const bool mark_is_given = options.point || options.thousands == '.' || options.thousands == ',';
  if (found.dialect && !found.dialect->libsvm && !mark_is_given) guess_decimal_mark(found);
}

}  // namespace

FileSet sniff(const std::string& pattern, const DataOptions& options,
              std::span<const std::string> known_columns) {
  return sniff(pattern, list_files(pattern, options.encoding, options.held_pipes), options,
               known_columns);
}

FileSet sniff(const std::string& pattern, std::vector<DataFile> files, const DataOptions& options,
              std::span<const std::string> known_columns) {
  FileSet found{std::move(files), options};
  if (!describe_columnar(found, pattern, known_columns)) describe_text(found, known_columns);
  for (const DataFile& file : found.files) {
    const std::uint64_t size = file->stored_size();
    found.fingerprint = checksum(std::as_bytes(std::span(&size, 1)), found.fingerprint);
  }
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
