#include "cpu/binned_set.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>
#include <vector>

#include "binning/bin_finder.h"

namespace treering {
namespace {

constexpr std::uint16_t kMissingCode = UINT16_MAX;
constexpr std::size_t kRowsPerTask = 4096;
// These rows go down a tree together, so that their loads overlap.
constexpr std::size_t kTogether = 32;

// `bin` is the one that training would give the value. A number from the last cut on, and a
// category that training has not seen, get the code after the last bin.
std::uint16_t code_of(const BinLayout& layout, const Column& column, float value,
                      std::uint32_t bin) {
  const bool beyond = column.categorical ? value < 0 || value >= static_cast<float>(column.bins)
                                         : value >= layout.cuts_of(column).back();
  if (std::isnan(value)) return kMissingCode;
  return static_cast<std::uint16_t>(beyond ? column.bins : bin);
}

// A node, in terms of codes. A leaf leads to itself.
struct CodedNode {
  std::uint32_t column = 0;
  std::array<std::uint32_t, 2> children{};
  std::uint16_t first_right = 0;  // for a numeric split, the lowest code that goes right
  bool missing_left = false;
  bool categorical = false;
};

CodedNode coded_node(const Node& node, std::uint32_t id, const BinLayout& layout) {
  if (node.is_leaf()) return {.children = {id, id}};
  CodedNode split{.column = layout.column_of(node.feature),
                  .children = {node.left, node.right},
                  .missing_left = node.default_left,
                  .categorical = node.categorical};
  // No value is below the lowest float, which is the only threshold that need not be a cut.
  if (!node.categorical && node.value > std::numeric_limits<float>::lowest()) {
    const auto cuts = layout.cuts_of(layout.columns[split.column]);
    split.first_right =
        static_cast<std::uint16_t>(std::ranges::lower_bound(cuts, node.value) - cuts.begin() + 1);
  }
  return split;
}

inline bool goes_left(const Tree& tree, std::uint32_t id, const CodedNode& split,
                      std::uint16_t code) {
  const bool missing = code == kMissingCode;
  if (split.categorical) {
    return tree.nodes[id].sends_left(missing ? kMissing : static_cast<float>(code),
                                     tree.categories.data());
  }
  // These are bitwise, since a branch could not be predicted.
  return (static_cast<int>(code < split.first_right) |
          (static_cast<int>(missing) & static_cast<int>(split.missing_left))) != 0;
}

}  // namespace

bool BinnedSet::suits(const Dataset& data, const BinLayout& layout, std::size_t training_rows) {
  constexpr std::size_t kFewValues = 1U << 24;
  if (data.rows() > training_rows && data.rows() * layout.columns.size() > kFewValues) return false;
  const auto has_spare_codes = [](const Column& column) { return column.bins < kMissingCode; };
  return !layout.columns.empty() && std::ranges::all_of(layout.columns, has_spare_codes) &&
         std::ranges::none_of(data.pieces(), &Piece::sparse) &&
         std::ranges::any_of(data.pieces(), [](const Piece& of) { return of.reader != nullptr; });
}

BinnedSet::BinnedSet(const Dataset& data, const BinLayout& layout, ThreadPool& pool)
    : layout_(layout), rows_(data.rows()), codes_(rows_ * layout.columns.size()) {
  const std::size_t width = layout.columns.size();
  std::vector<BinFinder> finders;
  finders.reserve(layout.dense_columns);
  for (std::size_t i = 0; i < layout.dense_columns; ++i)
    finders.emplace_back(layout, layout.columns[i]);
  const auto bin_run = [&](const Rows& run, std::size_t first, std::uint64_t /*global*/) {
    std::array<float, BinFinder::kMostValues> values;
    std::array<std::uint8_t, BinFinder::kMostValues> bins;
    for (std::size_t i = 0; i < width; ++i) {
      const Column column = layout.columns[i];
      const bool dense = i < finders.size();
      for (std::size_t row = 0; row < run.count; ++row)
        values[row] = run.values[row * run.width + column.feature];
      if (dense) finders[i].find(std::span(values).first(run.count), bins.data());
      for (std::size_t row = 0; row < run.count; ++row) {
        const std::uint32_t bin = dense ? bins[row] : find_bin(layout, column, values[row]);
        codes_[(first + row) * width + i] = code_of(layout, column, values[row], bin);
      }
    }
  };
  pool.run_ranges(rows_, BinFinder::kMostValues,
                  [&](Range rows, std::size_t /*thread*/) { data.for_each_run(rows, bin_run); });
}

void BinnedSet::add_tree(const Tree& tree, float* margins, ThreadPool& pool) const {
  std::vector<CodedNode> coded(tree.nodes.size());
  for (std::uint32_t id = 0; id < coded.size(); ++id)
    coded[id] = coded_node(tree.nodes[id], id, layout_);
  const std::size_t width = layout_.columns.size();
  pool.run_ranges(rows_, kRowsPerTask, [&](Range rows, std::size_t /*thread*/) {
    for (std::size_t first = rows.begin; first < rows.end; first += kTogether) {
      const std::size_t count = std::min(kTogether, rows.end - first);
      const std::uint16_t* const codes = &codes_[first * width];
      std::array<std::uint32_t, kTogether> at{};
      for (std::uint32_t moved = 1; moved != 0;) {
        moved = 0;
        for (std::size_t i = 0; i < count; ++i) {
          const CodedNode& split = coded[at[i]];
          const bool left = goes_left(tree, at[i], split, codes[i * width + split.column]);
          const std::uint32_t next = split.children[left ? 0 : 1];
          moved |= next ^ std::exchange(at[i], next);
        }
      }
      for (std::size_t i = 0; i < count; ++i) margins[first + i] += tree.nodes[at[i]].value;
    }
  });
}

}  // namespace treering
