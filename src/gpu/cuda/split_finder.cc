#include "gpu/cuda/split_finder.h"

#include "learn/tree/column_search.h"
#include "learn/tree/exchange.h"

namespace treering::gpu {
namespace {

constexpr std::uint32_t kBinsForOneThread = 8;

}  // namespace

SplitFinder::SplitFinder(const DeviceSetup& setup, std::size_t tasks, std::size_t histograms,
                         DeviceMemory& memory)
    : dense_columns_(setup.layout.dense_columns) {
  const BinLayout& layout = setup.layout;
  const SplitRule rule = setup.params.split_rule();
  SearchColumns& columns = search_.columns;
  for (std::uint32_t i = 0; i < layout.columns.size(); ++i) {
    const Column& column = layout.columns[i];
    if (column.categorical && !is_one_against_rest(column, rule)) {
      runs_.push_back(i);
      first_places_.push_back(columns.places);
      if (column.bins > kCategoriesInShared) columns.places += column.bins;
    } else {
      (column.categorical || column.bins <= kBinsForOneThread ? narrow_ : wide_).push_back(i);
    }
  }
  const auto plan_list = [&](ColumnList& list, const std::vector<std::uint32_t>& indices) {
    list.count = static_cast<std::uint32_t>(indices.size());
    memory.plan_copy(list.data, indices);
  };
  plan_list(columns.narrow, narrow_);
  plan_list(columns.wide, wide_);
  plan_list(columns.runs, runs_);
  memory.plan_copy(columns.first_places, first_places_);

  search_.end_column = static_cast<std::uint32_t>(layout.columns.size());
  search_.max_categories = static_cast<std::uint32_t>(max_listed_categories(layout, rule));
  memory.plan(search_.histograms, histograms * layout.slots);
  memory.plan(search_.candidates, 2 * tasks * columns.candidates());
  memory.plan(search_.order, tasks * columns.places);
  memory.plan(search_.run_lists, 2 * tasks * runs_.size() * search_.max_categories);
}

// Only the layout's dense columns are sure to have no sums on any GPU when a tree leaves them out.
void SplitFinder::describe(std::span<const ColumnMask> masks, Message& message) {
  sampled_ = !masks[0].empty();
  if (!sampled_) return;
  std::vector<std::vector<std::uint32_t>> by_tree(masks.size());
  std::size_t most = 0;
  for (std::size_t tree = 0; tree < masks.size(); ++tree) {
    std::ranges::copy_if(wide_, std::back_inserter(by_tree[tree]), [&](std::uint32_t index) {
      return index >= dense_columns_ || masks[tree][index] != 0;
    });
    most = std::max(most, by_tree[tree].size());
  }
  std::vector<std::uint32_t> lists;
  for (std::vector<std::uint32_t>& list : by_tree) {
    list.resize(most, kNone);
    lists.insert(lists.end(), list.begin(), list.end());
  }
  sampled_wide_.count = sampled_wide_.tree_stride = static_cast<std::uint32_t>(most);
  sampled_part_ = message.add(lists);
}

void SplitFinder::select(std::byte* delivered) {
  if (sampled_) sampled_wide_.data = sampled_part_.in(delivered);
}

Search SplitFinder::prepare(const Layout& layout, const Tasks& tasks) const {
  Search search = search_;
  if (sampled_) search.columns.wide = sampled_wide_;
  search.layout = layout;
  search.tasks = tasks;
  return search;
}

}  // namespace treering::gpu
