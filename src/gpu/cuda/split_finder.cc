#include "gpu/cuda/split_finder.h"

#include <map>

#include "learn/column_search.h"
#include "learn/exchange.h"

namespace treering::gpu {
namespace {

constexpr std::uint32_t kBinsForOneThread = 16;

}  // namespace

SplitFinder::SplitFinder(const DeviceSetup& setup, const Stream& stream, DeviceMemory& memory)
    : layout_(setup.layout), limits_(setup.histograms), stream_(stream), fetched_(stream) {
  const SplitRule rule = setup.params.split_rule();
  SearchColumns& columns = search_.columns;
  for (std::uint32_t i = 0; i < layout_.columns.size(); ++i) {
    const Column& column = layout_.columns[i];
    if (column.categorical && !is_one_against_rest(column, rule)) {
      runs_.push_back({i, columns.places});
      columns.places += column.bins;
    } else {
      (column.categorical || column.bins <= kBinsForOneThread ? narrow_ : wide_).push_back(i);
    }
  }
  columns.narrow_count = static_cast<std::uint32_t>(narrow_.size());
  columns.wide_count = static_cast<std::uint32_t>(wide_.size());
  columns.run_count = static_cast<std::uint32_t>(runs_.size());
  memory.plan_copy(columns.narrow, narrow_);
  memory.plan_copy(columns.wide, wide_);
  memory.plan_copy(columns.runs, runs_);
  memory.plan_copy(search_.directions, setup.directions);

  const std::size_t nodes = 2 * limits_.batch;
  search_.max_categories = static_cast<std::uint32_t>(max_listed_categories(layout_, rule));
  memory.plan(search_.histograms, limits_.held * layout_.slots);
  memory.plan(search_.candidates, nodes * columns.blocks());
  memory.plan(search_.order, nodes * columns.places);
  memory.plan(search_.seen, nodes * columns.run_count);
  memory.plan(results_, result_bytes(nodes));
  fetched_.reserve(result_bytes(nodes));
  stream.use();
  load_search_kernels();
}

std::size_t SplitFinder::result_bytes(std::size_t nodes) const {
  return nodes * (sizeof(Candidate) + search_.max_categories * sizeof(std::uint16_t));
}

SplitFinder::Request SplitFinder::describe(std::span<const HistogramTask> batch,
                                           Message& message) const {
  std::vector<SearchNode> nodes;
  std::vector<std::uint8_t> masks;
  std::map<const std::uint8_t*, std::uint32_t> mask_numbers;
  const auto add = [&](const NodeSearch& node) {
    // Garbage from a call that a peer aborted can grow a tree wider than the rows allow.
    if (node.histogram >= limits_.held || batch.size() > limits_.batch) {
      fail<GroupBroken>("the sums of histograms are inconsistent");
    }
    nodes.push_back({.total = node.total,
                     .limits = node.limits,
                     .histogram = node.histogram,
                     .wanted = node.wanted});
    if (node.allowed.empty()) return;
    const auto [known, is_new] = mask_numbers.emplace(node.allowed.data(), mask_numbers.size());
    if (is_new) masks.insert(masks.end(), node.allowed.begin(), node.allowed.end());
    nodes.back().mask = known->second;
  };
  for (const auto& [built, derived] : batch) {
    add(built);
    if (derived) {
      add(*derived);
    } else {
      nodes.emplace_back();
    }
  }
  return {message.add(nodes), message.add(masks)};
}

void SplitFinder::start(const Request& request, const std::byte* delivered, const Layout& layout,
                        const SplitRule& rule, Range columns, const GradientSum* built) {
  search_.layout = layout;
  search_.rule = rule;
  search_.first_column = static_cast<std::uint32_t>(columns.begin);
  search_.end_column = static_cast<std::uint32_t>(columns.end);
  search_.nodes = request.nodes.in(delivered);
  search_.node_count = request.nodes.count;
  search_.masks = request.masks.in(delivered);
  search_.built = built;
  search_.best = reinterpret_cast<Candidate*>(results_);
  search_.categories = reinterpret_cast<std::uint16_t*>(search_.best + search_.node_count);
  find_splits(stream_.use(), search_);
  fetched_.fetch(results_, result_bytes(search_.node_count));
}

std::vector<Split> SplitFinder::splits() const {
  const auto* const candidates = reinterpret_cast<const Candidate*>(fetched_.data());
  const auto* const categories =
      reinterpret_cast<const std::uint16_t*>(candidates + search_.node_count);
  std::vector<Split> splits(search_.node_count);
  for (std::size_t i = 0; i < splits.size(); ++i) {
    const Candidate& best = splits[i].candidate = candidates[i];
    if (!best.found()) continue;
    const Column& column = layout_.columns[layout_.column_of(best.feature)];
    if (is_one_against_rest(column, search_.rule)) {
      splits[i].categories = {static_cast<std::uint16_t>(best.position)};
    } else if (column.categorical) {
      const std::uint16_t* const run = categories + i * search_.max_categories;
      splits[i].categories.assign(run, run + best.position);
    }
  }
  return splits;
}

}  // namespace treering::gpu
