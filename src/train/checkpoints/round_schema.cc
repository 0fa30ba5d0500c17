// These tags and types are the format. Never change or reuse one. A new field gets a new tag, and
// if a reader that skips it would go wrong, `kFormat` must be raised as well.

#include "train/checkpoints/round_schema.h"

#include "train/checkpoints/checkpoint_check.h"
#include "train/checkpoints/tagged_fields.h"

namespace treering {
namespace {

using Text = Tag<char>;
using Flag = Tag<std::uint8_t>;
using Uint32 = Tag<std::uint32_t>;
using Uint64 = Tag<std::uint64_t>;
using Float32 = Tag<float>;
using Float64 = Tag<double>;

constexpr auto kName = [](auto& fields, auto& name) { fields.numbers(Text{1}, name); };

constexpr auto kSetting = [](auto& fields, auto& setting) {
  fields.numbers(Text{1}, setting.name);
  fields.numbers(Text{2}, setting.value);
};

constexpr auto kSetTotals = [](auto& fields, auto& totals) {
  fields.number(Uint64{1}, totals.rows);
  fields.number(Float64{2}, totals.weight);
  fields.number(Float64{3}, totals.weight_scale);
};

constexpr auto kBinLayout = [](auto& fields, auto& layout) {
  fields.numbers(Uint32{1}, layout.columns, &Column::feature);
  fields.numbers(Uint32{2}, layout.columns, &Column::bins);
  fields.numbers(Uint32{3}, layout.columns, &Column::first_slot);
  fields.numbers(Uint32{4}, layout.columns, &Column::first_cut);
  fields.numbers(Flag{5}, layout.columns, &Column::categorical);
  fields.numbers(Flag{6}, layout.columns, &Column::has_missing);
  fields.numbers(Flag{7}, layout.columns, &Column::bounded);
  fields.number(Uint32{8}, layout.dense_columns);
  fields.number(Uint32{9}, layout.slots);
  fields.numbers(Float32{10}, layout.cuts);
};

constexpr auto kHeader = [](auto& fields, auto& header) {
  fields.groups(1, header.identity, kSetting);
  fields.groups(2, header.plan.totals, kSetTotals);
  fields.numbers(Float32{3}, header.plan.base_score);
  fields.group(4, header.plan.layout, kBinLayout);
  fields.groups(5, header.custom_names, kName);
};

constexpr auto kTree = [](auto& fields, auto& tree) {
  fields.number(Uint32{1}, tree.output);
  fields.numbers(Uint32{2}, tree.nodes, &Node::left);
  fields.numbers(Uint32{3}, tree.nodes, &Node::right);
  fields.numbers(Uint32{4}, tree.nodes, &Node::feature);
  fields.numbers(Float32{5}, tree.nodes, &Node::value);
  fields.numbers(Flag{6}, tree.nodes, &Node::default_left);
  fields.numbers(Flag{7}, tree.nodes, &Node::categorical);
  fields.numbers(Uint32{8}, tree.nodes, &Node::first_category);
  fields.numbers(Uint32{9}, tree.nodes, &Node::category_count);
  fields.numbers(Float32{10}, tree.nodes, &Node::gain);
  fields.numbers(Float32{11}, tree.nodes, &Node::cover);
  fields.numbers(Float32{12}, tree.nodes, &Node::weight);
  fields.numbers(Uint32{13}, tree.categories);
};

void round_fields(auto& fields, auto& header, auto& round, bool is_first) {
  if (is_first) fields.group(1, header, kHeader);
  fields.groups(2, round.trees, kTree);
  fields.numbers(Float64{3}, round.scores);
  fields.groups(4, round.changed_params, kSetting);
}

}  // namespace

std::string encode_round(const RunHeader& header, std::span<const RoundRecord> rounds,
                         std::size_t index) {
  TaggedWriter fields;
  round_fields(fields, header, rounds[index], index == 0);
  return fields.take();
}

SavedRun decode_rounds(std::span<const std::string> rounds) {
  SavedRun saved{.records = std::vector<RoundRecord>(rounds.size())};
  for (std::size_t index = 0; index < rounds.size(); ++index) {
    TaggedReader fields(rounds[index]);
    round_fields(fields, saved.header, saved.records[index], index == 0);
  }
  check_saved_run(saved);
  return saved;
}

}  // namespace treering
