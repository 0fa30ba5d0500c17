// A libFuzzer target; see tests/fuzz/run. Each input is a checkpoint, whose checksum is put right.

#include <cstring>

#include "base/hash.h"
#include "model_use.h"
#include "train/checkpoints/checkpoint_file.h"

namespace treering {
namespace {

std::string with_right_checksum(std::string file) {
  if (file.size() < sizeof(std::uint64_t)) return file;
  const std::size_t end = file.size() - sizeof(std::uint64_t);
  const std::uint64_t sum = checksum(std::as_bytes(std::span(file).first(end)));
  std::memcpy(&file[end], &sum, sizeof(sum));
  return file;
}

std::string file_of(const SavedRun& saved) {
  CheckpointEncoder encoder(saved.header.identity, saved.header.plan);
  for (const RoundRecord& record : saved.records) encoder.add(record);
  return encoder.file();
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
  const std::string file = file_of(saved);
  expect(file_of(parse_checkpoint(file, "").value()) == file, "a checkpoint loads as it was saved");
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
  std::optional<treering::SavedRun> saved;
  try {
    saved = treering::parse_checkpoint(treering::with_right_checksum({data, data + size}), "");
  } catch (const treering::InputError&) {
    return 0;
  }
  if (saved) treering::use(*saved);
  return 0;
}
