// Guesses a file's format, separator and quotes.

#include <algorithm>
#include <sstream>

#include "base/error.h"
#include "base/text.h"
#include "formats/sniff/layout.h"

namespace treering {
namespace {

using Lines = std::vector<std::string_view>;

// "1,0" or, for an interval with no end, "5,"
bool is_label_list(const std::string& word) {
  std::vector<std::string> labels = split(word, ',');
  if (labels.size() == 2 && labels[1].empty()) labels.pop_back();
  return std::ranges::all_of(labels,
                             [](const std::string& label) { return to_number(label).has_value(); });
}

// The majority of lines decides, so that one bad line gets a parse error and not another format.
bool looks_like_libsvm(const Lines& lines) {
  int votes = 0;
  for (const std::string_view line : lines) {
    std::istringstream words(std::string(line.substr(0, line.find('#'))));
    std::size_t entries = 0;
    bool fits = true;
    bool first = true;
    bool doubtful = false;
    for (std::string word; words >> word; first = false) {
      const std::size_t colon = word.find(':');
      const std::string index = word.substr(0, colon);
      const bool entry =
          colon != std::string::npos &&
          (index == "qid" || (parse_as<std::uint64_t>(index) && to_number(word.substr(colon + 1))));
      entries += entry ? 1 : 0;
      fits = fits && (entry || (first && is_label_list(word)));
      // It could as well be a table's row: "5, 12:30"
      doubtful = doubtful || word.ends_with(',');
    }
    if (!fits) --votes;
    if (fits && entries > (doubtful ? 1U : 0U)) ++votes;
  }
  return votes > 0;
}

void look_at_first_row(const Lines& lines, const DataOptions& options, Dialect& dialect) {
  for (const std::string_view line : lines) {
    std::istringstream words(std::string(line.substr(0, line.find('#'))));
    std::string word;
    if (!(words >> word)) continue;
    const bool labelled = word.find(':') == std::string::npos ||
                          (options.weighted_labels && !word.starts_with("qid:"));
    if (labelled) dialect.labels = static_cast<std::uint32_t>(split(word, ',').size());
    dialect.queries = word.starts_with("qid:");
    while (!dialect.queries && words >> word) dialect.queries = word.starts_with("qid:");
    return;
  }
}

// How well the first lines form a table under one syntax.
struct Fit {
  Syntax syntax;
  bool named = false;        // a row of the usual width has known column names
  std::size_t rows = 0;      // how many have the usual width, if that is more than 1
  double share_rows = 0;     // their fraction of all rows
  double share_numbers = 0;  // the fraction of their cells that are numbers
  std::size_t malformed = 0;
};

Fit fit_of(const Head& head, const Syntax& syntax, const HeaderHints& hints) {
  constexpr std::size_t kRowsThatMayBeHeaders = 20;
  const std::vector<Head::Row> rows = head.rows(syntax);
  const std::size_t width = usual_width(rows);
  Fit fit{syntax};
  std::ptrdiff_t numbers = 0;
  for (const Head::Row& row : rows) {
    fit.malformed += row.well_formed ? 0 : 1;
    if (width == 1 || row.cells.size() != width) continue;
    fit.named = fit.named || (fit.rows < kRowsThatMayBeHeaders && hints.recognise(row.cells));
    ++fit.rows;
    numbers += std::ranges::count_if(
        row.cells, [](const std::string& cell) { return to_number(cell) || to_number(cell, ','); });
  }
  fit.share_numbers = static_cast<double>(numbers) / static_cast<double>(fit.rows * width + 1);
  fit.share_rows = static_cast<double>(fit.rows) / static_cast<double>(rows.size());
  return fit;
}

// Spark writes \" where others write "".
Fit fit_of(const Head& head, char separator, const HeaderHints& hints) {
  const std::optional<Quoting> quoting = hints.options.quoting;
  const Fit usual =
      fit_of(head, {separator, quoting.value_or(Quoting::kDouble), separator == ' '}, hints);
  if (quoting || usual.malformed == 0) return usual;
  const Fit other = fit_of(head, {separator, Quoting::kBackslash, separator == ' '}, hints);
  return other.malformed == 0 ? other : usual;
}

// Prefers single spaces to runs of them if that gives more rows one width. A double space is then
// an empty field.
Fit fit_of_spaces(const Head& head, const HeaderHints& hints) {
  const Fit aligned = fit_of(head, ' ', hints);
  const Fit single = fit_of(head, {' ', aligned.syntax.quoting}, hints);
  const bool no_gaps = std::ranges::none_of(head.lines(), [](std::string_view line) {
    return line.starts_with(' ') || line.ends_with(' ') ||
           line.find("  ") != std::string_view::npos;
  });
  const bool better =
      no_gaps ? single.share_rows >= aligned.share_rows : single.share_rows > aligned.share_rows;
  return better ? single : aligned;
}

Syntax guess_syntax(const Head& head, const HeaderHints& hints) {
  std::optional<char> given = hints.options.separator;
  if (!given && hints.options.format == Format::kTsv) given = '\t';
  if (!given) given = head.declared_separator();
  if (!given && hints.options.format == Format::kCsv) given = ',';
  if (given)
    return (given == ' ' ? fit_of_spaces(head, hints) : fit_of(head, *given, hints)).syntax;

  const Fit tabs = fit_of(head, '\t', hints);
  Fit best = fit_of(head, ';', hints);
  // With decimal commas, splitting at commas also gives every line one width. The fraction of cells
  // that are numbers breaks that tie.
  const auto rank = [](const Fit& fit) {
    return std::tuple(fit.named && fit.share_rows > 0.5, fit.share_rows, fit.share_numbers);
  };
  const Fit commas = fit_of(head, ',', hints);
  for (const Fit& fit : {commas, fit_of(head, '|', hints)}) {
    if (rank(fit) > rank(best)) best = fit;
  }
  Fit tabs_on_a_tie = tabs;
  tabs_on_a_tie.share_numbers = 1;
  if (rank(tabs_on_a_tie) > rank(best)) best = tabs;
  // Spaces are common within fields too, so they must do clearly better.
  const Fit spaces = fit_of_spaces(head, hints);
  const bool lone_column = hints.known_columns.size() == 1 &&
                           hints.recognise(head.rows(commas.syntax).front().cells) && !spaces.named;
  const bool clearly = best.share_rows <= 0.5 ? spaces.share_rows > best.share_rows && !best.named
                                              : spaces.named && !best.named;
  if (clearly && spaces.share_rows > 0.5 && !lone_column) return spaces.syntax;
  return best.rows > 0 ? best.syntax : commas.syntax;
}

}  // namespace

Dialect guess_dialect(const std::string& path, const Head& head, const HeaderHints& hints) {
  const DataOptions& options = hints.options;
  const Lines lines = head.lines();
  Dialect dialect{.path = path};
  dialect.libsvm = options.format == Format::kGuess ? !options.separator && looks_like_libsvm(lines)
                                                    : options.format == Format::kLibsvm;
  if (dialect.libsvm) {
    dialect.syntax.quoting = Quoting::kNone;
    dialect.layout.data_start = head.start();
    look_at_first_row(lines, options, dialect);
    return dialect;
  }
  dialect.syntax = guess_syntax(head, hints);
  dialect.spelling = {options.point.value_or(options.thousands == '.' ? ',' : '.'),
                      options.thousands.value_or('\0'), options.missing_words};
  dialect.layout = find_layout(head, dialect.syntax, hints);
  if (dialect.layout.width > kMaxColumns) {
    refuse("{} has more than {}; write such data as libsvm", path, count_of(kMaxColumns, "column"));
  }
  return dialect;
}

}  // namespace treering
