#include "cpu/partition.h"

#include <algorithm>
#include <numeric>

#include "base/scatter.h"

namespace treering {
namespace {

constexpr std::size_t kMaxBlockRows = 1U << 16;
constexpr std::size_t kMinBlockRows = 1U << 11;

}  // namespace

RowPartition::RowPartition(const BinPages& bins, const BinLayout& layout, const Kernels& kernels,
                           ThreadPool& pool)
    : bins_(bins),
      layout_(layout),
      kernels_(kernels),
      pool_(pool),
      scratch_(pool.size()),
      order_(bins.rows() + kPrefetchRows, 0) {
  if (bins.whole() != nullptr && !bins.whole()->has_dense_columns())
    copies_.emplace(*bins.whole(), pool);
  for (std::size_t page = 0; page < bins.size(); ++page) {
    const std::size_t origin = bins.rows(page).begin;
    const std::size_t rows = bins.rows(page).size();
    const std::size_t for_each_thread = divide_up(rows, kMaxBlockRows * pool.size());
    const std::size_t count =
        std::min(for_each_thread * pool.size(), divide_up(rows, kMinBlockRows));
    for (std::size_t i = 0; i < count; ++i) {
      const auto [begin, end] = part_of(rows, count, i);
      blocks_.push_back({{origin + begin, origin + end}, end - begin, origin});
    }
    first_blocks_.push_back(blocks_.size());
  }
  for (Scratch& scratch : scratch_) {
    scratch.right_rows.resize(kMaxBlockRows + kPartitionSlack);
    scratch.goes_left.resize(kMaxBlockRows);
    scratch.bins.resize(kMaxBlockRows);
  }
}

void RowPartition::draw_sample(const RowSample& sample, const Dataset& data) {
  sample_order_.resize(sample.fraction < 1 ? bins_.rows() : 0);
  is_reset_ = false;
  pool_.run(blocks_.size(), [&](std::size_t index, std::size_t thread) {
    Block& block = blocks_[index];
    block.sample_size = block.rows.size();
    if (sample_order_.empty()) return;
    std::uint32_t* const chosen = &sample_order_[block.rows.begin];
    std::uint32_t* const others = scratch_[thread].right_rows.data();
    std::size_t count = 0;
    data.for_each_run(block.rows, [&](const Rows& run, std::size_t first, std::uint64_t global) {
      for (std::size_t i = 0; i < run.count; ++i) {
        chosen[count] = others[first + i - block.rows.begin - count] =
            static_cast<std::uint32_t>(first + i - block.origin);
        count += sample.has(global + i) ? 1U : 0U;
      }
    });
    std::copy_n(others, block.rows.size() - count, chosen + count);
    block.sample_size = count;
  });
}

void RowPartition::reset() {
  if (std::exchange(is_reset_, true)) return;
  noted_.clear();
  if (copies_) copies_->start_tree();
  pool_.run(blocks_.size(), [&](std::size_t index, std::size_t /*thread*/) {
    Block& block = blocks_[index];
    const auto begin = static_cast<std::uint32_t>(block.rows.begin);
    const auto middle = static_cast<std::uint32_t>(begin + block.sample_size);
    const auto rows = std::span(order_).subspan(begin, block.rows.size());
    if (sample_order_.empty()) {
      std::iota(rows.begin(), rows.end(), static_cast<std::uint32_t>(begin - block.origin));
    } else {
      std::copy_n(&sample_order_[begin], rows.size(), rows.begin());
    }
    block.sampled.assign(1, {begin, middle});
    block.others.assign(1, {middle, static_cast<std::uint32_t>(block.rows.end)});
  });
}

RowPartition::Route RowPartition::make_route(const Tree& tree, std::uint32_t id) const {
  const Node& node = tree.nodes[id];
  Route route{id, node.left, node.right, layout_.column_of(node.feature)};
  const Column& column = layout_.columns[route.column];
  route.goes_left.assign(column.bins + 1, node.categorical ? 1 : 0);
  for (const std::uint32_t code : tree.categories_of(node)) route.goes_left[code] = 0;
  std::fill_n(route.goes_left.begin(), layout_.bins_below(column, node.value), 1);
  route.goes_left.back() = node.default_left ? 1 : 0;
  // For a sparse column, missing comes first, as in `Scratch::bins`.
  if (route.column >= layout_.dense_columns)
    std::ranges::rotate(route.goes_left, route.goes_left.end() - 1);
  return route;
}

void RowPartition::find_codes(Route& route, const BinnedMatrix& matrix) const {
  if (route.column >= layout_.dense_columns) return;
  if (matrix.has_dense_columns()) {
    route.codes = {matrix.dense_column(route.column)};
    return;
  }
  const std::size_t lane = matrix.lane_of(route.column);
  route.codes = copies_ ? copies_->codes(lane) : matrix.codes(lane);
  if (const Bundle& bundle = matrix.bundle(lane); !bundle.is_plain()) {
    std::vector<std::uint8_t> by_code(bundle.other_slots.size());
    for (std::size_t code = 0; code < by_code.size(); ++code)
      by_code[code] = route.goes_left[bundle.bin_of(code, route.column, layout_)];
    route.goes_left = std::move(by_code);
  }
}

std::size_t RowPartition::rows_in(std::uint32_t node) const {
  std::size_t rows = 0;
  for (const Block& block : blocks_) rows += block.sampled[node].size() + block.others[node].size();
  return rows;
}

std::size_t RowPartition::split(const Tree& tree, std::span<const std::uint32_t> nodes) {
  if (nodes.empty()) return 0;
  is_reset_ = false;
  Level& level = noted_.emplace_back(Level{.nodes = tree.nodes.size()});
  level.routes.reserve(nodes.size());
  std::size_t all_rows = 0;
  for (const std::uint32_t node : nodes) {
    const std::uint32_t column = level.routes.emplace_back(make_route(tree, node)).column;
    if (bins_.whole() == nullptr) continue;
    const std::size_t rows = rows_in(node);
    all_rows += rows;
    if (column < layout_.dense_columns && copies_)
      copies_->note_use(bins_.whole()->lane_of(column), rows);
  }
  std::ranges::sort(level.routes, {}, &Route::column);
  if (bins_.whole() != nullptr) catch_up(0, *bins_.whole());
  return all_rows;
}

void RowPartition::catch_up(std::size_t page, const BinnedMatrix& matrix) {
  if (noted_.empty()) return;
  // Each page has bundles of its own, and so needs its own copy of the routes.
  std::vector<Level> levels = page + 1 == bins_.size() ? std::exchange(noted_, {}) : noted_;
  for (Level& level : levels) {
    for (Route& route : level.routes) find_codes(route, matrix);
  }
  const Range blocks = blocks_of(page);
  pool_.run(blocks.size(), [&](std::size_t index, std::size_t thread) {
    for (const Level& level : levels)
      split_block(blocks_[blocks.begin + index], matrix, level, scratch_[thread]);
  });
}

void RowPartition::split_block(Block& block, const BinnedMatrix& matrix, const Level& level,
                               Scratch& scratch) {
  block.sampled.resize(level.nodes);
  block.others.resize(level.nodes);
  const std::vector<Route>& routes = level.routes;
  std::uint16_t* const spread = scratch.bins.data();
  const std::size_t first_row = block.rows.begin - block.origin;
  for (auto route = routes.begin(); route != routes.end();) {
    const std::uint32_t column = route->column;
    if (column < layout_.dense_columns) {
      split_node(block, *route, scratch,
                 [codes = route->codes, left = route->goes_left.data()](std::uint32_t row) {
                   return left[codes.first[row * codes.stride]];
                 });
      ++route;
      continue;
    }
    const auto [rows, bins] =
        matrix.sparse_column(column, {first_row, first_row + block.rows.size()});
    for (std::size_t i = 0; i < rows.size(); ++i)
      spread[rows[i] - first_row] = static_cast<std::uint16_t>(bins == nullptr ? 1 : bins[i] + 1);
    for (; route != routes.end() && route->column == column; ++route) {
      split_node(block, *route, scratch, [=, left = route->goes_left.data()](std::uint32_t row) {
        return left[spread[row - first_row]];
      });
    }
    for (const std::uint32_t row : rows) spread[row - first_row] = 0;
  }
}

template <class GoesLeft>
void RowPartition::split_node(Block& block, const Route& route, Scratch& scratch,
                              GoesLeft goes_left) {
  for (std::vector<Run>* runs : {&block.sampled, &block.others}) {
    const auto [begin, end] = (*runs)[route.node];
    std::uint32_t* const rows = order_.data() + begin;
    // Look up every row's side first, since independent loads overlap their cache misses.
    std::uint8_t* const sides = scratch.goes_left.data();
    for (std::size_t i = 0, count = end - begin; i < count; ++i) sides[i] = goes_left(rows[i]);
    const std::size_t left =
        kernels_.partition({rows, end - begin}, sides, scratch.right_rows.data());
    const auto middle = static_cast<std::uint32_t>(begin + left);
    (*runs)[route.left] = {begin, middle};
    (*runs)[route.right] = {middle, end};
  }
}

void RowPartition::add_leaves(const Tree& tree, float* margins) const {
  pool_.run(blocks_.size(), [&](std::size_t index, std::size_t /*thread*/) {
    const std::uint32_t* const order = order_.data();
    float* const first = margins + blocks_[index].origin;
    for (std::size_t id = 0; id < tree.nodes.size(); ++id) {
      if (!tree.nodes[id].is_leaf()) continue;
      const float value = tree.nodes[id].value;
      for (const Run run : {blocks_[index].sampled[id], blocks_[index].others[id]}) {
        in_groups(
            std::span(order + run.begin, order + run.end),
            [=](std::uint32_t row) { return first + row; },
            [=](std::size_t /*i*/, float* margin) { *margin += value; });
      }
    }
  });
}

}  // namespace treering
