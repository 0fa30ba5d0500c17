// Three bytes choose the options and the cuts, and the rest is a table.

#include "formats/cells/category_index.h"
#include "formats/csv/column_types.h"
#include "text_input.h"

namespace treering {
namespace {

DataOptions options_from(unsigned bits) {
  DataOptions options{.default_label =
                          (bits & 1U) != 0 ? DefaultLabel::kNamed : DefaultLabel::kRequired};
  if ((bits & 2U) != 0) options.label = "0";
  if ((bits & 4U) != 0) options.group = "1";
  if ((bits & 8U) != 0) options.set("thousands", ".");
  if ((bits & 16U) != 0) options.set("skip-lines", "1");
  if ((bits & 32U) != 0) options.set("missing", "x,7");
  options.quoting = std::array<std::optional<Quoting>, 4>{
      std::nullopt, Quoting::kSingle, Quoting::kBackslash, Quoting::kNone}[bits >> 6];
  return options;
}

// Only a large file makes the reader deduce where a row starts, so this asks the scanner directly.
void check_deduced_starts(const RowScanner& whole, std::size_t skipped) {
  const std::size_t size = whole.text.size();
  if (skipped >= size || whole.first_row_from(0, size) != size) return;
  const RowScanner window{whole.text.substr(skipped), whole.syntax, true};
  const std::size_t wanted = window.text.size() / 2;
  const std::optional<std::size_t> start = window.deduce_start(wanted);
  if (start && skipped + *start != whole.first_row_from(0, skipped + wanted)) std::abort();
}

void read_table(std::span<const std::uint8_t> input) {
  Descriptor held;
  const FileSet source = source_of(input.subspan(3), options_from(input[0]), held);
  if (!source.dialect || source.dialect->libsvm) return;
  const LabelRule label{.may_be_text = true};
  const Roles roles =
      roles_for_training(source.dialect.value(), source.options, label, std::nullopt);
  Binding binding = bind_file(*source.files[0], source, roles, Match::kSameColumns);
  constexpr std::array kTypes = {ColumnType::kUnknown, ColumnType::kText, ColumnType::kPlain,
                                 ColumnType::kDate};
  ParseRules rules{std::vector(roles.features() + 1, kTypes[input[2] % 4U])};
  rules.types.back() = ColumnType::kUnknown;
  if (roles.form.labels > 0) rules.label = label;
  compare_cuts(source.files[0], binding, 2 + input[2] / 32U, [&](const ChunkText& chunk) {
    check_deduced_starts({chunk.text(), binding.syntax, true}, input[1]);
    for (const std::string_view row : chunk.rows()) query_in_table(row, binding);
    for (const ParsedChunk::Column& column : parse_table(chunk, binding, rules).columns) {
      judge_by_distinct_values(column.words);
      const CategoryIndex index(column.words);
      for (const std::string& word : column.words) index.mismatch(word, CategoryType::kUntyped);
    }
  });
}

}  // namespace
}  // namespace treering

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    if (size > 3) treering::read_table({data, size});
  } catch (const treering::InputError&) {
    return 0;  // the right answer to most inputs
  }
  return 0;
}
