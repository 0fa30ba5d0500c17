#include "cpu/split_search.h"

#include <algorithm>

#include "learn/tree/column_search.h"

namespace treering {
namespace {

// This many slots of two histograms are still in cache when they are searched after subtraction.
constexpr std::size_t kSlotsPerTask = 8192;

void search_category_runs(const ColumnSearch& search, std::vector<std::uint16_t>& categories) {
  const auto& [column, bins, total, rule, best] = search;
  std::vector<std::pair<double, std::uint16_t>> order;
  for (std::uint32_t bin = 0; bin < column.bins; ++bin) {
    if (bins[bin].hessian > 0) order.emplace_back(rule.unconstrained_weight(bins[bin]), bin);
  }
  const std::size_t longest = std::min<std::size_t>(order.size(), longest_run(column, rule));
  if (const auto run = static_cast<std::ptrdiff_t>(longest); order.size() > 4 * longest) {
    std::nth_element(order.begin(), order.begin() + run, order.end());
    std::nth_element(order.begin() + run, order.end() - run, order.end());
    order.erase(order.begin() + run, order.end() - run);
  }
  std::ranges::sort(order);
  for (std::uint32_t pass = 0; pass < 2; ++pass, std::ranges::reverse(order)) {
    GradientSum run;
    bool improved = false;
    for (std::uint32_t i = 0; i < longest; ++i) {
      improved |= search.try_run(pass, i + 1, run += bins[order[i].second]);
    }
    if (!improved) continue;
    categories.clear();
    for (const auto& [weight, bin] : std::span(order).first(best.position))
      categories.push_back(bin);
  }
}

}  // namespace

SplitSearch::SplitSearch(const Setup& setup, std::span<const HistogramTask> batch, ThreadPool& pool)
    : setup_(setup), batch_(batch), pool_(pool), by_thread_(pool.size()) {}

void SplitSearch::search_node(const NodeSearch& node, Range columns, Split& best) const {
  if (!node.wanted) return;
  SplitRule rule = setup_.rule.within(node.limits);
  // A split that scores below the unsplit node has a negative gain, so start from that score.
  if (!best.candidate.found()) best.candidate.score = rule.score(node.total);
  const GradientSum* const histogram = setup_.histograms[node.histogram].data();
  const std::uint8_t* const allowed = node.allowed.empty() ? nullptr : node.allowed.data();
  const std::uint32_t before = best.candidate.feature;
  setup_.kernels.search_numbers(
      {setup_.layout.columns.data(), columns, allowed, setup_.directions.data(), histogram},
      node.total, rule, best.candidate);
  if (best.candidate.feature != before) best.categories.clear();

  for (auto i = std::ranges::lower_bound(setup_.categorical, columns.begin);
       i != setup_.categorical.end() && *i < columns.end; ++i) {
    if (allowed != nullptr && allowed[*i] == 0) continue;
    const Column& column = setup_.layout.columns[*i];
    if (rule.monotone) rule.direction = setup_.directions[*i];
    const ColumnSearch offers{column, histogram + column.first_slot, node.total, rule,
                              best.candidate};
    if (!is_one_against_rest(column, rule)) {
      search_category_runs(offers, best.categories);
      continue;
    }
    offers.try_one_against_rest();
    if (best.candidate.feature == column.feature)
      best.categories.assign(1, static_cast<std::uint16_t>(best.candidate.position));
  }
}

void SplitSearch::search(std::size_t task, Range columns, std::size_t thread) {
  std::vector<Split>& best = by_thread_[thread];
  best.resize(2 * batch_.size());
  const auto& [built, derived] = batch_[task];
  search_node(built, columns, best[2 * task]);
  if (!derived) return;
  const GradientSum* const own = setup_.histograms[built.histogram].data();
  GradientSum* const rest = setup_.histograms[derived->histogram].data();
  const Range slots = setup_.layout.slots_of(columns);
  setup_.kernels.subtract({own + slots.begin, slots.size()}, rest + slots.begin);
  search_node(*derived, columns, best[2 * task + 1]);
}

void SplitSearch::search_all(Range columns) {
  const std::size_t slots = setup_.layout.slots_of(columns).size();
  const std::size_t for_threads = std::min(divide_up(pool_.size(), batch_.size()), slots / 1024);
  const std::size_t slices = std::max(divide_up(slots, kSlotsPerTask), for_threads);
  pool_.run(batch_.size() * slices, [&](std::size_t task, std::size_t thread) {
    search(task / slices, setup_.layout.part_of_columns(columns, slices, task % slices), thread);
  });
}

std::vector<Split> SplitSearch::best() {
  std::vector<Split> best(2 * batch_.size());
  for (std::vector<Split>& found : by_thread_) {
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (found[i].candidate.beats(best[i].candidate)) best[i] = std::move(found[i]);
    }
  }
  return best;
}

}  // namespace treering
