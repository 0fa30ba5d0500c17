#include <algorithm>
#include <unordered_map>

#include "base/phrase.h"
#include "base/text.h"
#include "formats/cells/category_index.h"
#include "formats/cells/cell_advice.h"
#include "formats/cells/dates.h"
#include "formats/cells/missing_words.h"
#include "formats/csv/column_types.h"
#include "formats/markers.h"
#include "formats/parsers.h"

namespace treering {
namespace {

struct TextHash {
  using is_transparent = void;
  std::size_t operator()(std::string_view text) const {
    return std::hash<std::string_view>{}(text);
  }
};

// The header appears again among the rows if files were joined with cat.
bool repeats_header(std::string_view row, const Binding& binding) {
  if (row.starts_with(kByteOrderMark)) row.remove_prefix(kByteOrderMark.size());
  return !binding.header_line.empty() && row == binding.header_line;
}

// If single spaces separate the fields, a double space may be an empty field or just padding. It is
// padding if that gives the row the table's width.
Syntax syntax_of(std::string_view row, const Binding& binding) {
  if (binding.syntax.separator != ' ' || binding.syntax.aligned) return binding.syntax;
  const bool doubtful = row.starts_with(' ') || row.ends_with(' ') ||
                        row.find("  ") != std::string_view::npos ||
                        row.find('\t') != std::string_view::npos;
  Syntax aligned = binding.syntax;
  aligned.aligned = true;
  return doubtful && split_fields(row, aligned).size() == binding.targets.size() ? aligned
                                                                                 : binding.syntax;
}

// Two stray quotes legally turn the rows between them into one field. This detects that case: each
// line of the row has the table's width by itself.
bool swallows_rows(std::string_view row, const Binding& binding) {
  if (row.find('\n') == std::string_view::npos) return false;
  Syntax plain = binding.syntax;
  plain.quoting = Quoting::kNone;
  return std::ranges::all_of(split(row, '\n'), [&](const std::string& line) {
    return split_fields(line, plain).size() == binding.targets.size();
  });
}

// Whether some column has a number in each of the lines, if quotes are only characters.
bool lines_have_numbers_alike(std::string_view row, const Binding& binding) {
  Syntax plain = binding.syntax;
  plain.quoting = Quoting::kNone;
  std::vector<bool> numeric(binding.targets.size(), true);
  for (const std::string& line : split(row, '\n')) {
    const std::vector<std::string> cells = split_fields(line, plain);
    for (std::size_t i = 0; i < numeric.size(); ++i)
      numeric[i] = numeric[i] && to_number(cells.at(i), binding.spelling.point).has_value();
  }
  return std::ranges::count(numeric, true) > 0;
}

// R writes all text in quotes, the header too, so that a bare NA can only be a missing value.
bool quotes_all_text(const Binding& binding) {
  const char quote = binding.syntax.quote();
  return binding.header_line.starts_with(quote) && binding.header_line.ends_with(quote);
}

class TableParser {
 public:
  TableParser(const ChunkText& chunk, const Binding& binding, const ParseRules& rules)
      : chunk_(chunk),
        binding_(binding),
        spelling_(binding.spelling),
        rules_(rules),
        codes_(rules.types.size()) {
    out_.width = rules.types.size() - 1;
    for (const ColumnType type : rules.types) out_.columns.push_back({.read_as = type});
  }

  ParsedChunk run() {
    const std::vector<std::string_view> rows = chunk_.rows();
    // A row has a separator for each feature, which bounds what short lines can make us reserve.
    out_.values.reserve(std::min(rows.size() * out_.width, chunk_.text().size() + out_.width));
    const bool has_quotes = chunk_.text().find(binding_.syntax.quote()) != std::string_view::npos;
    if (rules_.large_numbers != nullptr) large_ = rules_.large_numbers->start();
    for (const std::string_view row : rows) {
      line_ = row;
      if (has_quotes && binding_.quoting_is_guess && swallows_rows(row, binding_))
        check_swallowed_rows();
      // Spreadsheets end with rows of empty cells. With no label they cannot be rows to learn from.
      if (!(rules_.label && has_no_cells()) && !repeats_header(row, binding_)) read_row();
    }
    if (large_) rules_.large_numbers->merge(*large_);
    return std::move(out_);
  }

 private:
  struct Word {
    float code;
    CellKind kind;
    bool needs_quotes;  // without them it is a missing value
  };

  // Quoted lines may have the table's width by chance, which only earns a warning. If they also
  // have numbers in the same column, they are almost surely rows, and are refused.
  void check_swallowed_rows() {
    ++out_.swallowing_rows;
    if (!lines_have_numbers_alike(line_, binding_)) return;
    throw OptionError(phrase(
        "{}: a quote opens here, and the {} up to its end look like rows of their own\n  next: if "
        "quotes are only characters, add {}; if the lines are one row, add {}",
        chunk_.place_of(start()),
        count_of(static_cast<std::uint64_t>(std::ranges::count(line_, '\n')) + 1, "line"),
        Option{"quote", "none"}, Option{"quote", "double"}));
  }

  bool has_no_cells() const {
    const Syntax& syntax = binding_.syntax;
    const auto filler = [&](char c) {
      return syntax.separates(c) || syntax.is_padding(c) || c == syntax.quote();
    };
    if (!std::ranges::all_of(line_, filler)) return false;
    FieldReader fields(line_, syntax);
    return skip_empty(fields);
  }

  // Consumes empty fields. Returns whether the row ends after them.
  static bool skip_empty(FieldReader& fields) {
    while (fields.has_next()) {
      if (fields.next() != std::string_view()) return false;
    }
    return true;
  }

  void read_row() {
    out_.values.resize(++out_.count * out_.width);
    float* const row = out_.values.data() + (out_.count - 1) * out_.width;
    out_.labels.resize(out_.count * binding_.form.labels);
    out_.margins.resize(out_.count * binding_.form.margins);
    FieldReader fields(line_, syntax_of(line_, binding_));
    for (column_ = 0; column_ < binding_.targets.size(); ++column_) {
      if (!fields.has_next()) {
        if (column_ < binding_.needed_columns) refuse_width();
        break;
      }
      const std::int32_t target = binding_.targets[column_];
      if (target >= 0) {
        row[target] = read_feature(fields, static_cast<std::size_t>(target));
      } else {
        read_other(fields, target);
      }
    }
    if (fields.has_next() && !(binding_.trailing_separators && skip_empty(fields))) refuse_width();
    if (!binding_.kept.empty()) keep_cells();
    if (rules_.label && is_reversed(labels(), *rules_.label)) {
      column_ = static_cast<std::size_t>(std::ranges::find(binding_.targets, Roles::kLabel) -
                                         binding_.targets.begin());
      refuse_cell(reversed_interval(labels()));
    }
  }

  void keep_cells() {
    const std::size_t first = out_.kept.size();
    out_.kept.resize(first + binding_.kept.size());
    const std::size_t last = std::ranges::max(binding_.kept);
    FieldReader fields(line_, syntax_of(line_, binding_));
    for (std::size_t column = 0; column <= last && fields.has_next(); ++column) {
      const std::string_view cell = fields.next().value_or("");
      for (std::size_t i = 0; i < binding_.kept.size(); ++i) {
        if (binding_.kept[i] == column) out_.kept[first + i] = cell;
      }
    }
  }

  const char* start() const { return std::to_address(line_.begin()); }

  // The current row's labels and margins.
  std::span<float> labels() { return std::span(out_.labels).last(binding_.form.labels); }
  std::span<float> margins() { return std::span(out_.margins).last(binding_.form.margins); }

  void read_other(FieldReader& fields, std::int32_t target) {
    const std::string_view cell = next_cell(fields);
    if (target <= Roles::kMargin) {
      margins()[static_cast<std::size_t>(Roles::kMargin - target)] = read_margin(cell);
    } else if (target <= Roles::kLabel) {
      const auto index = static_cast<std::size_t>(Roles::kLabel - target);
      const bool upper = index == 1 && rules_.label.value().interval;
      labels()[index] = upper ? read_upper_bound(cell) : read_label(cell, fields);
    } else if (target == Roles::kWeight) {
      out_.weights.push_back(read_weight(cell));
    } else if (target == Roles::kQuery) {
      read_query(without_zero_fraction(cell));
    }
  }

  float read_feature(FieldReader& fields, std::size_t feature) {
    ParsedChunk::Column& column = out_.columns[feature];
    if (column.read_as == ColumnType::kCode) return read_code(next_cell(fields));
    const TimeKind wanted = time_of(column.read_as);
    const std::string_view rest = fields.rest();
    if (double wide = 0; !is_text(column.read_as) && wanted == TimeKind::kNone && quick_ &&
                         fields.next_number(wide, spelling_.point)) {
      ++column.counts.numbers;
      if (is_large(wide) && large_) large_->add(static_cast<std::uint32_t>(feature), wide, rest);
      return narrow(wide);
    }
    const std::string_view cell = next_cell(fields);
    const std::string_view word =
        column.read_as == ColumnType::kPaddedText ? fields.with_padding() : cell;
    // To classify a word takes much longer than to look it up.
    if (const auto known = codes_[feature].find(word);
        known != codes_[feature].end() && (!known->second.needs_quotes || fields.was_quoted())) {
      count(known->second.kind, column.counts);
      return known->second.code;
    }
    float value = 0;
    const CellKind kind = classify(cell, value, spelling_);
    if (!is_text(column.read_as) && is_marker(rules_.reading.missing, cell, kind, value))
      return kMissing;
    if (kind == CellKind::kEmpty) {
      if (!may_be_text(cell, fields) && word == cell) return kMissing;
      if (word == cell && (cell.empty() || !fields.was_quoted())) return missing_word(cell);
      count(CellKind::kGap, column.counts);
      if (!is_text(column.read_as)) return missing_word(cell);
      return code_of(word, feature, CellKind::kGap, /*needs_quotes=*/true);
    }
    count(kind, column.counts);
    if (is_text(column.read_as)) return code_of(word, feature, kind);
    return read_quantity(cell, feature, kind, value);
  }

  // Reads a non-empty cell of a column that may be numeric. `kind` and `value` are from `classify`.
  float read_quantity(std::string_view cell, std::size_t feature, CellKind kind, float value) {
    const ParsedChunk::Column& column = out_.columns[feature];
    const TimeKind wanted = time_of(column.read_as);
    if (kind == CellKind::kNumber && is_large(value)) note_large_number(cell, feature);
    if (kind == CellKind::kNumber && wanted == TimeKind::kNone) return value;
    if (kind == CellKind::kDate && column.read_as != ColumnType::kPlain) {
      check_time(cell, feature);
      return value;
    }
    if (kind == CellKind::kGap) return missing_word(cell);
    if (column.read_as == ColumnType::kUnknown) return code_of(cell, feature, kind);
    if (const auto truth = to_truth(cell); truth && column.read_as == ColumnType::kNumber)
      return truth->value ? 1 : 0;
    if (kind == CellKind::kNumber && rules_.reading.time_of(feature) != TimeKind::kNone)
      refuse_cell(wrong_time(cell, TimeKind::kNone, wanted));
    refuse_cell(wrong_feature(cell, wanted != TimeKind::kNone, spelling_));
  }

  void check_time(std::string_view cell, std::size_t feature) {
    ParsedChunk::Column& column = out_.columns[feature];
    const TimeKind given = kind_of_iso_time(cell);
    const TimeKind wanted = time_of(column.read_as);
    column.counts.clocks += given == TimeKind::kClock ? 1 : 0;
    if (given == wanted || column.read_as == ColumnType::kUnknown) return;
    if (!rules_.reading.accepts(feature, given)) refuse_cell(wrong_time(cell, given, wanted));
  }

  void note_large_number(std::string_view cell, std::size_t feature) {
    const auto index = static_cast<std::uint32_t>(feature);
    if (!large_ || large_->is_settled(index)) return;
    std::string plain(cell);
    // Thousands may also be separated by spaces and apostrophes from outside ASCII.
    std::erase_if(plain, [&](char c) {
      return c == spelling_.thousands || static_cast<unsigned char>(c) >= 0x80;
    });
    if (const auto number = to_number(plain, spelling_.point)) large_->add(index, *number, plain);
  }

  // For a cell that reads as missing. It is text if it is quoted, or if the model knows it.
  bool may_be_text(std::string_view cell, const FieldReader& fields) const {
    if (!fields.was_quoted() && (cell.empty() || quotes_all_text_)) return false;
    // What the user calls missing always is.
    return spelling_.missing.empty() ||
           (reads_as_missing(cell) && std::ranges::count(spelling_.missing, cell) == 0);
  }

  bool is_class(std::string_view word) const { return !std::isnan(classes_.code_of(word)); }

  CellKind classify_label(std::string_view cell, float& value) const {
    const CellKind kind = classify(cell, value, spelling_);
    if (kind == CellKind::kDate || kind == CellKind::kOtherDate) return CellKind::kWord;
    const std::optional<Truth> truth = kind == CellKind::kWord ? to_truth(cell) : std::nullopt;
    // Only true and false become numbers. Words such as yes and no are the names of classes.
    if (!truth || (truth->words != TruthWords::kTrueFalse)) return kind;
    value = truth->value ? 1 : 0;
    return CellKind::kNumber;
  }

  float read_label(std::string_view cell, const FieldReader& fields) {
    ParsedChunk::Column& column = out_.columns.back();
    const LabelRule& rule = rules_.label.value();
    const std::string_view word =
        column.read_as == ColumnType::kPaddedText ? fields.with_padding() : cell;
    float value = kMissing;
    CellKind kind = classify_label(cell, value);
    if (kind == CellKind::kEmpty) {
      const bool is_name = column.read_as != ColumnType::kNumber && may_be_text(cell, fields) &&
                           ((fields.was_quoted() && !cell.empty()) || is_class(word));
      if (!is_name) {
        refuse_cell(fmt::format(
            "the label is missing ({})\n  next: fill it in, or remove the row{}", quote(cell),
            rule.may_be_text && !cell.empty() ? "; if it is a class, put it in quotes" : ""));
      }
      kind = CellKind::kGap;
    }
    count(kind, column.counts);
    if (is_text(column.read_as)) {
      if (!rules_.classes.empty() && !codes_.back().contains(word) && !is_class(word)) {
        refuse_cell(wrong_class(cell, rules_.classes));
      }
      return code_of(word, out_.width, kind);
    }
    if (kind == CellKind::kNumber && rule.accepts(value)) return value;
    if (column.read_as == ColumnType::kNumber)
      refuse_cell(phrase("{}{}", wrong_label(cell, rule), advice_on(cell, spelling_)));
    // Keep it as a word. If the labels turn out to be numeric, the chunk is read again and refused.
    return code_of(cell, out_.width, kind);
  }

  float read_weight(std::string_view cell) const {
    float value = 0;
    if (classify(cell, value, spelling_) == CellKind::kNumber && value >= 0) return value;
    refuse_cell(phrase("{}{}", wrong_weight(cell), advice_on(cell, spelling_)));
  }

  float read_upper_bound(std::string_view cell) const {
    if (const auto bound = to_upper_bound(cell, rules_.label.value(), spelling_)) return *bound;
    refuse_cell(wrong_label(cell, rules_.label.value()));
  }

  float read_margin(std::string_view cell) const {
    float value = 0;
    if (classify(cell, value, spelling_) == CellKind::kNumber) return value;
    refuse_cell(wrong_margin(cell));
  }

  float read_code(std::string_view cell) const {
    float value = 0;
    const CellKind kind = classify(cell, value, spelling_);
    if (kind == CellKind::kEmpty || kind == CellKind::kGap) return kMissing;
    if (is_marker(rules_.reading.missing, cell, kind, value)) return kMissing;
    if (kind == CellKind::kNumber && is_code(value)) return value;
    refuse_cell(wrong_code(cell));
  }

  void read_query(std::string_view id) {
    if (!out_.queries.empty() && out_.queries.back().id == id) return;
    if (float unused = 0; classify(id, unused, spelling_) == CellKind::kEmpty) {
      refuse_cell(fmt::format("the query is missing ({})\n  next: fill it in, or remove the row",
                              quote(id)));
    }
    out_.queries.push_back({std::string(id), out_.count - 1, chunk_.offset_of(start())});
  }

  static void count(CellKind kind, CellCounts& counts) {
    counts.numbers += kind == CellKind::kNumber ? 1 : 0;
    counts.dates += kind == CellKind::kDate ? 1 : 0;
    counts.gaps += kind == CellKind::kGap ? 1 : 0;
    counts.lookalikes += kind == CellKind::kOtherNumber || kind == CellKind::kOtherDate ? 1 : 0;
    counts.words += kind == CellKind::kWord ? 1 : 0;
  }

  float code_of(std::string_view word, std::size_t column, CellKind kind,
                bool needs_quotes = false) {
    auto& codes = codes_[column];
    if (const auto known = codes.find(word); known != codes.end()) return known->second.code;
    out_.columns[column].words.emplace_back(word);
    return codes.emplace(word, Word{static_cast<float>(codes.size()), kind, needs_quotes})
        .first->second.code;
  }

  std::string_view next_cell(FieldReader& fields) const {
    if (const auto cell = fields.next()) return *cell;
    refuse_cell(
        phrase("the field's quotes are not balanced, or it has line breaks and more than {}\n"
               "  next: close the quote, and write a quote inside a field twice; or add {} or {}",
               count_of(kMaxMultilineFieldBytes, "byte"), Option{"quote", "backslash"},
               Option{"quote", "none"}));
  }

  [[noreturn]] void refuse_width() const {
    refuse_cell(phrase(
        "the line has {}, but the table has {}\n  next: add or remove separators, and put fields "
        "that contain one in quotes; or say how the file is written with {}, {} or {}",
        count_of(split_fields(line_, binding_.syntax).size(), "field"), binding_.targets.size(),
        Option{"delimiter"}, Option{"quote"}, Option{"skip-lines"}));
  }

  [[noreturn]] void refuse_cell(const Phrase& problem) const {
    // A column without a name is given by the index that the options take, which counts from 0.
    const std::string name = column_ < binding_.names.size() ? quote(binding_.names[column_])
                                                             : fmt::format("index {}", column_);
    const bool may_be_units =
        !binding_.names.empty() && chunk_.offset_of(start()) == binding_.data_start &&
        std::ranges::none_of(split_fields(line_, binding_.syntax), [&](const std::string& cell) {
          return to_number(cell, spelling_.point).has_value();
        });
    throw OptionError(phrase(
        "{}, column {} ({}): {}{}", chunk_.place_of(start()), column_ + 1, name, problem,
        may_be_units ? phrase("\n  note: if the line is part of the header, count it with {}",
                              Option{"header-lines"})
                     : ""));
  }

  const ChunkText& chunk_;
  const Binding& binding_;
  const Spelling& spelling_;
  const ParseRules& rules_;
  // Whether a number can be taken before its field's end is known.
  const bool quick_ = spelling_.point != binding_.syntax.separator && spelling_.missing.empty();
  const bool quotes_all_text_ = quotes_all_text(binding_);
  const CategoryIndex classes_{rules_.classes};
  std::vector<std::unordered_map<std::string, Word, TextHash, std::equal_to<>>> codes_;
  ParsedChunk out_;
  std::optional<LargeNumbers> large_;
  std::string_view line_;  // the row, within the chunk
  std::size_t column_ = 0;
};

}  // namespace

ParsedChunk parse_table(const ChunkText& chunk, const Binding& binding, const ParseRules& rules) {
  ParsedChunk parsed = TableParser(chunk, binding, rules).run();
  for (std::size_t feature = 0; feature < parsed.width; ++feature) {
    const std::optional<ColumnType> type = type_against_mixing(parsed, feature);
    if (!type) continue;
    ParseRules stricter = rules;
    stricter.types[feature] = *type;
    return TableParser(chunk, binding, stricter).run();
  }
  return parsed;
}

std::string_view without_zero_fraction(std::string_view cell) {
  const std::size_t point = cell.find_first_not_of("-0123456789");
  const bool whole = point != std::string_view::npos && point > 0 && cell[point] == '.' &&
                     cell.find_first_not_of('0', point + 1) == std::string_view::npos;
  return whole ? cell.substr(0, point) : cell;
}

std::string query_in_table(std::string_view line, const Binding& binding) {
  if (repeats_header(line, binding)) return {};
  FieldReader fields(line, syntax_of(line, binding));
  for (const std::int32_t target : binding.targets) {
    const auto cell = fields.has_next() ? fields.next() : std::nullopt;
    if (!cell) break;
    if (target == Roles::kQuery) return std::string(without_zero_fraction(*cell));
  }
  return {};
}

Phrase warn_of_stray_quotes(std::uint64_t swallowing_rows, const std::string& path) {
  if (swallowing_rows == 0) return "";
  return phrase(
      "warning: in {} of {}, the lines between two quotes look like rows of their own\n  next: if "
      "its quotes are only characters, add {}",
      count_of(swallowing_rows, "row"), path, Option{"quote", "none"});
}

}  // namespace treering
