// A libFuzzer target; see tests/fuzz/run. Each input is read as a segment and as a file of
// format 1. Checksums are put right first, since no mutation would get past them.

#include "base/hash.h"
#include "model_use.h"
#include "train/checkpoints/format_1.h"
#include "train/checkpoints/round_schema.h"
#include "train/checkpoints/segment.h"
#include "train/checkpoints/tagged_fields.h"

namespace treering {
namespace {

constexpr std::size_t kWord = sizeof(std::uint64_t);
constexpr std::size_t kPreambleSize = kCheckpointMagic.size() + sizeof(std::uint32_t) + 3 * kWord;

std::optional<SavedRun> read_as_format_1(std::string_view input) {
  std::string file(input.substr(0, input.size() - std::min(input.size(), kWord)));
  put_number(file, checksum(std::as_bytes(std::span(file))));
  return migrate_format_1(file);
}

std::optional<SavedRun> read_as_segment(std::string_view input) {
  RoundLog().read_segment("", input, "");
  RoundLog mended;
  input.remove_prefix(std::min(input.size(), kPreambleSize));
  while (input.size() >= 2 * kWord) {
    const auto length = take_number<std::uint64_t>(input);
    const std::string round(input.substr(kWord, length));
    input.remove_prefix(kWord + round.size());
    mended.set(mended.size(), round);
  }
  const Range all{0, mended.size()};
  RoundLog log;
  expect(log.read_segment(mended.segment_name(all), mended.segment(all), "") &&
             std::ranges::equal(log.rounds(), mended.rounds()),
         "a segment is read as it was written");
  return decode_rounds(log.rounds());
}

std::vector<std::string> encoded(const SavedRun& saved) {
  std::vector<std::string> rounds(saved.records.size());
  for (std::size_t i = 0; i < rounds.size(); ++i)
    rounds[i] = encode_round(saved.header, saved.records, i);
  return rounds;
}

// Follows the numbers that a device follows when it replays a tree.
void look_up_splits(const Tree& tree, const BinLayout& layout) {
  for (const Node& node : tree.nodes) {
    if (node.is_leaf()) continue;
    const auto found = std::ranges::find(layout.columns, node.feature, &Column::feature);
    expect(found != layout.columns.end(), "every split has a column");
    const Column& column = *found;
    expect(column.first_slot + std::size_t{column.bins} <= layout.slots, "every bin has a slot");
    expect(std::ranges::is_sorted(layout.cuts_of(column)), "cuts ascend");
    for (const std::uint32_t code : tree.categories_of(node))
      expect(code < column.bins, "every category has a bin");
  }
}

Model model_of(const SavedRun& saved, std::uint32_t features) {
  Model model{.schema = {.features = features}, .base_score = saved.header.plan.base_score};
  model.schema.info.resize(model.schema.features);
  for (const Column& column : saved.header.plan.layout.columns)
    model.schema.info[column.feature].categorical = column.categorical;
  for (const RoundRecord& record : saved.records) model.add_round(record.trees);
  return model;
}

void use(const SavedRun& saved) {
  const std::vector<std::string> rounds = encoded(saved);
  expect(rounds.empty() || encoded(decode_rounds(rounds)) == rounds,
         "rounds load as they were saved");
  const BinLayout& layout = saved.header.plan.layout;
  for (const RoundRecord& record : saved.records) {
    for (const Tree& tree : record.trees) look_up_splits(tree, layout);
  }
  // In a run, the data bounds the features.
  std::uint32_t features = 1;
  for (const Column& column : layout.columns) features = std::max(features, column.feature + 1);
  if (features <= 4096) use_model(model_of(saved, features));
}

}  // namespace
}  // namespace treering

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  for (const auto read : {treering::read_as_segment, treering::read_as_format_1}) {
    std::optional<treering::SavedRun> saved;
    try {
      saved = read({reinterpret_cast<const char*>(data), size});
    } catch (const treering::InputError&) {
      continue;
    }
    if (saved) treering::use(*saved);
  }
  return 0;
}
