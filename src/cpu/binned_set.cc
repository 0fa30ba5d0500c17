#include "cpu/binned_set.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <mutex>
#include <utility>
#include <vector>

#include "binning/bin_finder.h"

namespace treering {
namespace {

constexpr std::size_t kBlockBytes = 512U << 10;
// It is no power of two, or a row's bytes would all fall into one set of the cache.
constexpr std::size_t kMostBlockRows = 4000;
// These rows go down a tree together, so that their loads overlap.
constexpr std::size_t kTogether = 32;

std::size_t block_rows_of(const BinLayout& layout) {
  return std::clamp<std::size_t>(kBlockBytes / (layout.columns.size() + 1), kTogether,
                                 kMostBlockRows);
}

// `bin` is the one that training would give the value. As there, the code after the last bin means
// missing. The next is for a number from the last cut on, and a category that training has not
// seen.
std::uint16_t code_of(const BinLayout& layout, const Column& column, float value,
                      std::uint32_t bin) {
  const bool beyond = column.categorical ? value < 0 || value >= static_cast<float>(column.bins)
                                         : value >= layout.cuts_of(column).back();
  if (std::isnan(value)) return static_cast<std::uint16_t>(column.bins);
  return static_cast<std::uint16_t>(beyond ? column.bins + 1 : bin);
}

// Finds the codes of some rows, column by column.
void find_codes(const Dataset& data, Range rows, const BinLayout& layout,
                std::span<const BinFinder> finders, Buffer<std::uint16_t>& codes) {
  codes.resize(rows.size() * layout.columns.size());
  const auto bin_run = [&](const Rows& run, std::size_t first, std::uint64_t /*global*/) {
    std::array<float, BinFinder::kMostValues> values;
    std::array<std::uint8_t, BinFinder::kMostValues> bins;
    for (std::size_t i = 0; i < layout.columns.size(); ++i) {
      const Column column = layout.columns[i];
      const bool dense = i < finders.size();
      for (std::size_t row = 0; row < run.count; ++row)
        values[row] = run.values[row * run.width + column.feature];
      if (dense) finders[i].find(std::span(values).first(run.count), bins.data());
      std::uint16_t* const out = &codes[i * rows.size() + first - rows.begin];
      for (std::size_t row = 0; row < run.count; ++row) {
        const std::uint32_t bin = dense ? bins[row] : find_bin(layout, column, values[row]);
        out[row] = code_of(layout, column, values[row], bin);
      }
    }
  };
  for (std::size_t first = rows.begin; first < rows.end; first += BinFinder::kMostValues)
    data.for_each_run({first, std::min(rows.end, first + BinFinder::kMostValues)}, bin_run);
}

// Returns the bytes of a BinnedSet::Block.
Buffer<std::uint8_t> pack(std::span<const std::uint16_t> codes, std::size_t columns) {
  const std::size_t rows = codes.size() / columns;
  const std::size_t lows = columns * sizeof(std::uint32_t);
  const std::size_t zeros = lows + codes.size();
  std::vector<std::uint32_t> highs(columns, static_cast<std::uint32_t>(zeros));
  std::size_t size = zeros + rows;
  for (std::size_t i = 0; i < columns; ++i) {
    if (std::ranges::max(codes.subspan(i * rows, rows)) < kByteCodes) continue;
    highs[i] = static_cast<std::uint32_t>(std::exchange(size, size + rows));
  }
  Buffer<std::uint8_t> bytes(size);
  std::memcpy(bytes.data(), highs.data(), lows);
  std::fill_n(&bytes[zeros], rows, 0);
  const auto copy = [](std::span<const std::uint16_t> from, std::uint8_t* to, unsigned shift) {
    std::ranges::transform(
        from, to, [=](std::uint16_t code) { return static_cast<std::uint8_t>(code >> shift); });
  };
  copy(codes, &bytes[lows], 0);
  for (std::size_t i = 0; i < columns; ++i) {
    if (highs[i] != zeros) copy(codes.subspan(i * rows, rows), &bytes[highs[i]], 8);
  }
  return bytes;
}

// A node, in terms of codes. A leaf leads to itself.
struct CodedNode {
  std::uint32_t column = 0;
  std::array<std::uint32_t, 2> children{};
  std::uint16_t first_right = 0;  // for a numeric split, the lowest code that goes right
  std::uint16_t missing = 0;      // the code of a missing value
  bool missing_left = false;
  bool categorical = false;
};

CodedNode coded_node(const Node& node, std::uint32_t id, const BinLayout& layout) {
  if (node.is_leaf()) return {.children = {id, id}};
  CodedNode split{.column = layout.column_of(node.feature),
                  .children = {node.left, node.right},
                  .missing_left = node.default_left,
                  .categorical = node.categorical};
  split.missing = static_cast<std::uint16_t>(layout.columns[split.column].bins);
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
  const bool missing = code == split.missing;
  if (split.categorical) {
    return tree.nodes[id].sends_left(missing ? kMissing : static_cast<float>(code),
                                     tree.categories.data());
  }
  // These are bitwise, since a branch could not be predicted.
  return ((static_cast<int>(!missing) & static_cast<int>(code < split.first_right)) |
          (static_cast<int>(missing) & static_cast<int>(split.missing_left))) != 0;
}

// Sends the rows of one block down a tree.
void add_leaves(const Tree& tree, std::span<const CodedNode> coded, const std::uint8_t* block,
                std::size_t columns, std::span<float> margins) {
  const std::size_t rows = margins.size();
  const std::uint8_t* const lows = block + columns * sizeof(std::uint32_t);
  for (std::size_t first = 0; first < rows; first += kTogether) {
    const std::size_t count = std::min(kTogether, rows - first);
    std::array<std::uint32_t, kTogether> at{};
    for (std::uint32_t moved = 1; moved != 0;) {
      moved = 0;
      for (std::size_t i = 0; i < count; ++i) {
        const CodedNode& split = coded[at[i]];
        std::uint32_t highs = 0;
        std::memcpy(&highs, block + split.column * sizeof highs, sizeof highs);
        const auto code = static_cast<std::uint16_t>(lows[split.column * rows + first + i] |
                                                     block[highs + first + i] << 8);
        const std::uint32_t next = split.children[goes_left(tree, at[i], split, code) ? 0 : 1];
        moved |= next ^ std::exchange(at[i], next);
      }
    }
    for (std::size_t i = 0; i < count; ++i) margins[first + i] += tree.nodes[at[i]].value;
  }
}

}  // namespace

bool BinnedSet::suits(const Dataset& data, const BinLayout& layout, std::size_t training_rows) {
  constexpr std::size_t kFewValues = 1U << 24;
  if (data.rows() > training_rows && data.rows() * layout.columns.size() > kFewValues) return false;
  const auto has_spare_codes = [](const Column& column) { return column.bins < UINT16_MAX; };
  return !layout.columns.empty() && std::ranges::all_of(layout.columns, has_spare_codes) &&
         std::ranges::none_of(data.pieces(), &Piece::sparse) &&
         std::ranges::any_of(data.pieces(), [](const Piece& of) { return of.reader != nullptr; });
}

std::uint64_t BinnedSet::bytes_for(std::size_t rows, const BinLayout& layout) {
  const auto wide = std::ranges::count_if(
      layout.columns, [](const Column& column) { return column.codes() > kByteCodes; });
  const std::size_t columns = layout.columns.size();
  return rows * (columns + static_cast<std::size_t>(wide) + 1) +
         divide_up(rows, block_rows_of(layout)) * columns * sizeof(std::uint32_t);
}

// Each thread has a block's codes, and up to as many bytes again.
std::uint64_t BinnedSet::working_bytes(const BinLayout& layout, std::size_t threads) {
  return threads * 4 * block_rows_of(layout) * layout.columns.size();
}

BinnedSet::BinnedSet(const Dataset& data, const BinLayout& layout, ThreadPool& pool,
                     std::uint64_t& room, const std::string& folder)
    : layout_(layout),
      rows_(data.rows()),
      block_rows_(block_rows_of(layout)),
      blocks_(divide_up(rows_, block_rows_)),
      buffers_(pool.size()) {
  std::vector<BinFinder> finders;
  finders.reserve(layout.dense_columns);
  for (std::size_t i = 0; i < layout.dense_columns; ++i)
    finders.emplace_back(layout, layout.columns[i]);
  std::vector<Buffer<std::uint16_t>> codes(pool.size());
  std::mutex mutex;
  pool.run_ranges(rows_, block_rows_, [&](Range rows, std::size_t thread) {
    find_codes(data, rows, layout, finders, codes[thread]);
    Buffer<std::uint8_t> bytes = pack(codes[thread], layout.columns.size());
    Block& block = blocks_[rows.begin / block_rows_];
    const std::scoped_lock lock(mutex);
    if (bytes.size() > room) {
      block.extent =
          (file_ ? *file_ : file_.emplace(folder)).append(std::as_bytes(std::span(bytes)));
      return;
    }
    room -= bytes.size();
    block.bytes = std::move(bytes);
  });
}

void BinnedSet::add_tree(const Tree& tree, float* margins, ThreadPool& pool) {
  std::vector<CodedNode> coded(tree.nodes.size());
  for (std::uint32_t id = 0; id < coded.size(); ++id)
    coded[id] = coded_node(tree.nodes[id], id, layout_);
  pool.run_ranges(rows_, block_rows_, [&](Range rows, std::size_t thread) {
    const Block& block = blocks_[rows.begin / block_rows_];
    Buffer<std::uint8_t>& buffer = buffers_[thread];
    if (block.bytes.empty()) {
      resize_anew(buffer, block.extent.bytes);
      file_.value().read(block.extent, std::as_writable_bytes(std::span(buffer)));
    }
    add_leaves(tree, coded, (block.bytes.empty() ? buffer : block.bytes).data(),
               layout_.columns.size(), {margins + rows.begin, rows.size()});
  });
}

}  // namespace treering
