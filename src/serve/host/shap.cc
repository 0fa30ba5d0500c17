#include "serve/host/shap.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/buffer.h"

namespace treering {
namespace {

// Fewer rows are processed together if their sums and stacks would exceed about this many values.
constexpr std::size_t kCachedValues = 1U << 17;

struct Row {
  const float* values;
  std::int64_t* sums;

  float value(std::uint32_t input) const { return values[input]; }
  // The addition is unsigned because a partial sum may wrap around.
  void add(std::size_t slot, std::int64_t term) const {
    sums[slot] = static_cast<std::int64_t>(static_cast<std::uint64_t>(sums[slot]) +
                                           static_cast<std::uint64_t>(term));
  }
};

// A few rows' inputs, and their sums as [row][output][slot].
struct Group {
  const shap::Layout& layout;
  std::size_t count;
  const float* values;
  std::int64_t* sums;

  Row row(std::size_t index, std::size_t output) const {
    return {values + index * layout.inputs,
            sums + (index * layout.outputs + output) * layout.slots()};
  }
};

template <bool kPairs>
void add_exact(const shap::Plan& plan, const Group& group) {
  using Walker = shap::Walker<Row, 1, kPairs>;
  Buffer<typename Walker::Stack> stacks(group.count * plan.levels);
  std::array<Walker, Explainer::kRowsTogether> walkers;
  for (const shap::Walk& walk : plan.walks) {
    for (std::size_t i = 0; i < group.count; ++i) {
      walkers[i] = Walker(walk, plan.blends.data(), plan.categories.data(),
                          group.row(i, walk.output), stacks.data() + i * plan.levels, 0);
    }
    for (std::size_t at = walk.first; at < walk.first + walk.steps; ++at) {
      const shap::Step step = plan.steps[at];
      for (std::size_t i = 0; i < group.count; ++i) walkers[i].take(step);
    }
  }
}

void add_trees(const shap::Plan& plan, const Group& group) {
  if (!plan.approximate)
    return plan.layout.pairs ? add_exact<true>(plan, group) : add_exact<false>(plan, group);
  for (const shap::Walk& walk : plan.walks) {
    for (std::size_t i = 0; i < group.count; ++i) {
      shap::follow_path(&plan.nodes[walk.first], plan.categories.data(), plan.layout.pairs,
                        group.row(i, walk.output));
    }
  }
}

}  // namespace

void Explainer::read_inputs(const Rows& rows, std::span<float> values) const {
  std::ranges::fill(values, kMissing);
  for (std::size_t row = 0; row < rows.count; ++row) {
    rows.for_each(row, 0, plan_.layout.features, [&](std::size_t feature, float value) {
      const std::uint32_t input = inputs_.place_of(feature);
      if (input != IndexSet::kAbsent) values[row * inputs_.size() + input] = value;
    });
  }
}

void Explainer::explain(const Rows& rows, Scores<const float> base_margins,
                        std::span<float> out) const {
  const shap::Layout& layout = plan_.layout;
  const std::size_t sums_per_row = layout.outputs * layout.slots();
  const std::size_t together = std::clamp<std::size_t>(
      kCachedValues / (sums_per_row + 3 * shap::kPoints * plan_.levels + 1), 1, kRowsTogether);
  std::fill_n(out.begin(), rows.count * layout.outputs * layout.results(), 0.0F);
  std::vector<float> values(together * layout.inputs);
  std::vector<std::int64_t> sums;
  for (std::size_t first = 0; first < rows.count; first += together) {
    const std::size_t count = std::min(together, rows.count - first);
    read_inputs(rows.slice(first, first + count), values);
    sums.assign(count * sums_per_row, 0);
    const Group group{layout, count, values.data(), sums.data()};
    add_trees(plan_, group);
    for (std::size_t line = 0; line < count * layout.outputs; ++line) {
      const std::size_t output = line % layout.outputs;
      const Row row = group.row(line / layout.outputs, output);
      const float base_margin = base_margins.output(output)[first + line / layout.outputs];
      float* const results = &out[(first * layout.outputs + line) * layout.results()];
      for (std::uint32_t cell = 0; cell < layout.cells(); ++cell) {
        layout.write_cell(
            cell, plan_.used.data(), plan_.outputs[output], base_margin,
            [&](std::size_t slot) { return row.sums[slot]; }, results);
      }
    }
  }
}

}  // namespace treering
