#include "formats/sniff/layout.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/text.h"
#include "formats/column_names.h"

namespace treering {
namespace {

using Cells = std::vector<std::string>;
using Rows = std::span<const Head::Row>;

constexpr std::size_t kMostTitleLines = 100;
constexpr std::size_t kMostFullTitleLines = 3;

// pandas names columns 0, 1, 2, ..., perhaps after a nameless index or beside a few with names.
bool counts_up(const Cells& cells) {
  std::size_t numbers = 0;
  std::size_t others = 0;
  for (const std::string& cell : std::span(cells).subspan(cells[0].empty() ? 1 : 0)) {
    if (cell == std::to_string(numbers)) {
      ++numbers;
    } else if (cell.empty() || to_number(cell)) {
      return false;
    } else {
      ++others;
    }
  }
  return cells.size() > 2 && (others == 0 || numbers > 3);
}

bool names_the_label(const Cells& cells, const DataOptions& options) {
  Cells names(kLabelNames.begin(), kLabelNames.end());
  if (options.label) {
    names = split_fields(fold_case(*options.label));
    names.push_back(fold_case(*options.label));
    std::erase_if(names, [](const std::string& name) { return name.empty() || to_number(name); });
  }
  return std::ranges::any_of(cells, [&](const std::string& cell) {
    return std::ranges::count(names, fold_case(cell)) > 0;
  });
}

enum class Look : std::uint8_t {
  kRow,
  kOnlyWords,  // and none of them recurs below
  kWordAboveNumbers,
};

Look look_of(const Cells& top, Rows below, const Spelling& spelling) {
  const auto kind = [&](const std::string& cell) {
    float unused = 0;
    const CellKind found = classify(cell, unused, spelling);
    return found == CellKind::kWord && !is_word(cell) ? CellKind::kNumber : found;
  };
  bool like_a_row = false;
  for (std::size_t column = 0; column < top.size(); ++column) {
    bool numbers = false;
    bool words = false;
    for (const Head::Row& row : below) {
      if (column >= row.cells.size() || row.cells == top) continue;
      const CellKind found = kind(row.cells[column]);
      numbers = numbers || is_quantity(found);
      words = words || found == CellKind::kWord;
      like_a_row = like_a_row || (row.cells[column] == top[column] && !top[column].empty());
    }
    if (kind(top[column]) == CellKind::kWord && numbers && !words) return Look::kWordAboveNumbers;
    like_a_row = like_a_row || is_quantity(kind(top[column]));
  }
  return like_a_row ? Look::kRow : Look::kOnlyWords;
}

std::size_t filled(const Cells& cells) {
  return cells.size() - static_cast<std::size_t>(std::ranges::count(cells, ""));
}

// A row's width without the empty cells at its end.
std::size_t used_width(const Cells& cells) {
  std::size_t width = cells.size();
  while (width > 0 && cells[width - 1].empty()) --width;
  return width;
}

// R's write.table gives its rows' names no place in the header. They are distinct, and in quotes
// like the header or, between spaces, whole numbers.
bool lacks_row_names(const Head::Row& header, Rows below, const Syntax& syntax) {
  if (below.empty() || below[0].cells.size() != header.cells.size() + 1) return false;
  const Head::Row& first = below[0];
  const bool from_one = first.text.starts_with("\"1\"");
  const bool quoted = from_one || (first.text.starts_with('"') && header.text.starts_with('"'));
  const bool numbered = syntax.separator == ' ' && parse_as<std::uint64_t>(first.cells[0]);
  if (!quoted && !numbered) return false;
  std::set<std::string_view> names;
  std::size_t open_ends = 0;
  for (const Head::Row& row : below) {
    if (!names.insert(row.cells[0]).second) return false;
    open_ends += row.cells.back().empty() ? 1 : 0;
  }
  if (2 * open_ends < below.size()) return true;
  // Such rows may just end with a separator, unless they start with R's own "1" and bare numbers.
  return from_one && std::cmp_less(std::ranges::count(first.text, '"'), 2 * filled(first.cells));
}

// True for the line of dashes that database shells draw under a header.
bool is_rule(const Head::Row& row) {
  return row.text.find("---") != std::string_view::npos &&
         row.text.find_first_not_of("-+|,; \t") == std::string_view::npos;
}

// If some column never has an integer, a header of integers cannot be mistaken for a row.
bool has_column_without_integers(Rows rows, std::size_t width) {
  for (std::size_t column = 0; column < width; ++column) {
    const auto is_integer = [&](const Head::Row& row) {
      return column < row.cells.size() && parse_as<std::int64_t>(row.cells[column]);
    };
    if (!rows.empty() && std::ranges::none_of(rows, is_integer)) return true;
  }
  return false;
}

class LayoutFinder {
 public:
  LayoutFinder(const Head& head, const Syntax& syntax, const HeaderHints& hints)
      : head_(head),
        syntax_(syntax),
        hints_(hints),
        spelling_{.missing = hints.options.missing_words},
        rows_(head.rows(syntax)),
        width_(usual_width(rows_)) {
    for (const Head::Row& row : rows_) {
      if (row.cells.size() == width_) used_ = std::max(used_, used_width(row.cells));
    }
  }

  Layout run() {
    Layout layout{.skipped_lines = head_.skipped_lines(),
                  .table_start = head_.start(),
                  .data_start = head_.start()};
    if (rows_.empty()) return layout;
    const std::size_t top = hints_.options.skip_lines ? 0 : title_lines();
    const Head::Row& first = rows_[top];
    layout.skipped_lines += top;
    layout.table_start = layout.data_start = first.start;
    const bool recognised = hints_.recognise(first.cells);
    const Cells commented = recognised ? Cells{} : commented_header(top);
    if (!commented.empty()) {
      layout.header = commented;
      --layout.skipped_lines;
    } else if (wanted().value_or(recognised || look(top) != Look::kRow)) {
      layout.header = header_from(top);
      layout.row_names = layout.header.size() > first.cells.size();
      layout.header_is_guess = !wanted() && !recognised;
      layout.data_start = end_of_header(top);
      if (is_unlike_any_row(top, recognised)) layout.header_line = first.text;
    }
    const std::size_t width = (layout.header.empty() ? first.cells : layout.header).size();
    layout.width = static_cast<std::uint32_t>(width);
    layout.trailing_separators = has_trailing_separators(top, layout.header.size());
    return layout;
  }

 private:
  std::optional<bool> wanted() const {
    return hints_.only_known && hints_.options.header != false ? std::nullopt
                                                               : hints_.options.header;
  }

  Rows below(std::size_t row) const { return Rows(rows_).subspan(row + 1); }

  Look look(std::size_t row) const {
    return hints_.only_known ? Look::kRow : look_of(header_from(row), below(row), spelling_);
  }

  std::uint64_t end_of_header(std::size_t top) const {
    const std::size_t end = std::min<std::size_t>(top + hints_.options.header_lines, rows_.size());
    std::size_t next = top + 1;
    // The option holds for all of a command's files, and some may have a shorter header.
    while (next < end && look_of(rows_[next].cells, below(next), spelling_) != Look::kRow) ++next;
    if (next < rows_.size() && is_rule(rows_[next])) ++next;
    return rows_[next - 1].end;
  }

  bool is_unlike_any_row(std::size_t top, bool recognised) const {
    const Cells& cells = rows_[top].cells;
    if (!recognised) return look(top) == Look::kWordAboveNumbers;
    if (std::ranges::any_of(cells, is_word)) return true;
    std::vector<Head::Row> others(below(top).begin(), below(top).end());
    std::erase_if(others, [&](const Head::Row& row) { return row.cells == cells; });
    return has_column_without_integers(others, cells.size());
  }

  Cells header_from(std::size_t row) const {
    Cells cells = rows_[row].cells;
    if (lacks_row_names(rows_[row], below(row), syntax_)) cells.insert(cells.begin(), "");
    return cells;
  }

  // True if a row has the full width and is mostly filled. Spreadsheets pad their titles with empty
  // cells.
  bool is_full(const Cells& cells) const {
    if (cells.size() < used_ || used_width(cells) > width_) return false;
    return 2 * filled(cells) > used_ || (cells[0].empty() && filled(cells) + 1 == used_);
  }

  // Counts the title lines above the table. A line is a title only if a header follows it, or if it
  // is plain text.
  std::size_t title_lines() const {
    if (width_ == 1) return 0;
    const std::optional<std::size_t> header = wanted() == false ? std::nullopt : find_header();
    if (header) return *header;
    std::size_t top = 0;
    while (top + 1 < rows_.size() && is_plain_text(rows_[top])) ++top;
    return top;
  }

  static bool is_plain_text(const Head::Row& row) {
    return row.cells.size() == 1 && row.well_formed && is_word(row.cells[0]) &&
           row.text.find_first_of("\t;|") == std::string_view::npos &&
           std::ranges::any_of(row.text, [](unsigned char c) { return c >= 'A'; });
  }

  std::optional<std::size_t> find_header() const {
    std::optional<std::size_t> best;
    std::size_t full_rows = 0;
    bool only_titles = true;
    bool after_full = false;
    for (std::size_t i = 0; i < std::min(rows_.size(), kMostTitleLines); ++i) {
      const Cells cells = header_from(i);
      const bool full = is_full(cells);
      if (full && full_rows == 0) {
        if (hints_.recognise(cells)) return i;
        const Look found = look(i);
        if (found == Look::kWordAboveNumbers || (only_titles && (found != Look::kRow || wanted())))
          best = i;
      } else if (full && (!after_full || rows_[i].after_blank) && hints_.recognise(cells) &&
                 look_of(cells, below(i), spelling_) == Look::kWordAboveNumbers) {
        return i;  // under a title that happens to have the table's width
      }
      if (full && ++full_rows > kMostFullTitleLines) break;
      only_titles = only_titles && filled(cells) <= 1;
      after_full = full && !rows_[i].text.starts_with('#');
    }
    return best;
  }

  Cells commented_header(std::size_t top) const {
    const std::string& comment = head_.last_comment();
    if (top > 0 || comment.size() < 3 || wanted() == false) return {};
    // "# of rooms" is a name with the sign in it.
    Cells cells = split_fields(comment.substr(comment.starts_with("# of ") ? 0 : 2), syntax_);
    if (cells.size() != rows_[0].cells.size()) return {};
    if (hints_.recognise(cells)) return cells;
    const bool likely = !hints_.only_known && syntax_.separator != ' ' && cells.size() > 1 &&
                        std::ranges::all_of(cells, is_word) && look(0) == Look::kRow;
    return likely ? cells : Cells{};
  }

  // If only a few rows have an extra field, the likelier cause is an unquoted separator in a value.
  bool has_trailing_separators(std::size_t top, std::size_t named) const {
    const Rows rows = Rows(rows_).subspan(top + (named > 0 ? 1 : 0));
    const auto ending = std::ranges::count_if(rows, [&](const Head::Row& row) {
      return row.cells.size() > named && row.cells.back().empty();
    });
    return ending > 0 && 4 * ending >= std::ssize(rows);
  }

  const Head& head_;
  const Syntax& syntax_;
  const HeaderHints& hints_;
  Spelling spelling_;
  std::vector<Head::Row> rows_;
  std::size_t width_;
  std::size_t used_ = 0;  // the width without the columns at the end that are always empty
};

}  // namespace

bool HeaderHints::recognise(const Cells& cells) const {
  if (mostly_names(cells, known_columns)) return true;
  return !only_known && (names_the_label(cells, options) || counts_up(cells));
}

std::size_t usual_width(Rows rows) {
  std::map<std::size_t, std::size_t> counts = {{1, 0}};
  for (const Head::Row& row : rows) counts[row.cells.size()] += row.cells.size() > 1 ? 1 : 0;
  return std::ranges::max_element(
             counts, {}, [](const auto& count) { return std::pair(count.second, count.first); })
      ->first;
}

Layout find_layout(const Head& head, const Syntax& syntax, const HeaderHints& hints) {
  return LayoutFinder(head, syntax, hints).run();
}

}  // namespace treering
