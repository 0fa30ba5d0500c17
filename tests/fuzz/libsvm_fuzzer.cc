// One byte chooses the options and the cuts, and the rest is libsvm.

#include <set>

#include "text_input.h"

namespace treering {
namespace {

void check_rows(const ParsedChunk& chunk, const RowForm& form) {
  if (chunk.offsets.size() != chunk.count + 1 || chunk.labels.size() != chunk.count * form.labels)
    std::abort();
  for (std::size_t row = 0; row < chunk.count; ++row) {
    std::set<std::uint32_t> seen;
    for (std::size_t i = chunk.offsets[row]; i < chunk.offsets[row + 1]; ++i) {
      const std::uint32_t feature = chunk.features[i];
      if (!seen.insert(feature).second || feature >= chunk.width || std::isinf(chunk.values[i]))
        std::abort();
    }
  }
}

void read_libsvm(std::span<const std::uint8_t> input) {
  const auto bit = [&](unsigned which) { return (input[0] >> which & 1U) != 0; };
  Descriptor held;
  const FileSet source =
      source_of(input.subspan(1),
                {.format = Format::kLibsvm,
                 .default_label = bit(0) ? DefaultLabel::kNone : DefaultLabel::kRequired,
                 .keep_queries = bit(1),
                 .weighted_labels = bit(2),
                 .first_index = bit(3) ? 1U : 0U},
                held);
  if (!source.dialect) return;
  const LabelRule label{.several = true, .interval = bit(4)};
  const Roles roles =
      roles_for_training(source.dialect.value(), source.options, label, std::nullopt);
  const Binding binding = bind_file(*source.files[0], source, roles, Match::kSameColumns);
  const ParseRules rules{.label = bit(0) ? std::nullopt : std::optional(label)};
  compare_cuts(source.files[0], binding, 2 + input[0] / 32U, [&](const ChunkText& chunk) {
    for (const std::string_view row : chunk.rows()) query_in_libsvm(row);
    check_rows(parse_libsvm(chunk, binding.form, rules), binding.form);
  });
}

}  // namespace
}  // namespace treering

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    if (size > 1) treering::read_libsvm({data, size});
  } catch (const treering::InputError&) {
    return 0;  // the right answer to most inputs
  }
  return 0;
}
