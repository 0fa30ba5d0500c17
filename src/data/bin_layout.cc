#include "data/bin_layout.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <limits>
#include <numeric>

#include "base/fixed_point.h"
#include "base/index_set.h"
#include "base/text.h"
#include "data/column_sorter.h"
#include "data/quantiles.h"

namespace treering {
namespace {

constexpr std::size_t kFewSparseColumns = 7;
constexpr std::uint64_t kMaxSlots = 1U << 28;
constexpr std::size_t kRowsPerTask = 4096;
constexpr std::uint64_t kMaxBuckets = 1U << 20;

// The first of `items` whose costs reach `limit`. Batches bound the memory and do not change the
// result.
template <class Cost>
Range next_batch(Range items, std::uint64_t limit, Cost cost) {
  std::size_t end = items.begin;
  for (std::uint64_t total = 0; end < items.end && total < limit; ++end) total += cost(end);
  return {items.begin, end};
}

// The features of which some worker has a value. Or all, if they are too few to be worth a pass.
IndexSet features_in_use(Group& group, const Dataset& data, std::size_t features,
                         ThreadPool& pool) {
  constexpr std::size_t kFewFeatures = 1U << 16;
  constexpr std::size_t kBits = 64;
  std::vector<std::uint32_t> used;
  if (features <= kFewFeatures) {
    used.resize(features);
    std::iota(used.begin(), used.end(), 0);
    return IndexSet(std::move(used));
  }
  std::vector<std::uint64_t> seen(divide_up(features, kBits));
  pool.run_ranges(data.rows(), kRowsPerTask, [&](Range rows, std::size_t /*thread*/) {
    data.for_each_value(rows, {0, features}, [&](std::size_t, std::size_t feature, float) {
      const std::atomic_ref word(seen[feature / kBits]);
      const std::uint64_t bit = std::uint64_t{1} << feature % kBits;
      if ((word.load(std::memory_order_relaxed) & bit) == 0) word |= bit;
    });
  });
  group.allreduce(seen, bit_or_of<std::uint64_t>());
  for (std::size_t i = 0; i < seen.size(); ++i) {
    for (std::uint64_t word = seen[i]; word != 0; word &= word - 1)
      used.push_back(static_cast<std::uint32_t>(i * kBits) +
                     static_cast<std::uint32_t>(std::countr_zero(word)));
  }
  return IndexSet(std::move(used));
}

void add_cuts(Column& column, std::span<const Bucket> buckets, std::size_t max_bin,
              std::vector<float>& cuts) {
  // One bin fewer lets "missing" share the byte, but every distinct value keeps its bin.
  const bool make_room = column.has_missing && max_bin == kByteCodes && buckets.size() > max_bin;
  column.first_cut = static_cast<std::uint32_t>(cuts.size());
  // A row of weight 0 moves no threshold, as if it were not there.
  std::vector<Bucket> weighty;
  std::ranges::copy_if(buckets, std::back_inserter(weighty),
                       [](const Bucket& bucket) { return bucket.weight > 0; });
  if (!weighty.empty())
    std::ranges::copy(choose_cuts(weighty, max_bin - (make_room ? 1 : 0)),
                      std::back_inserter(cuts));
  // Where XGBoost puts it, so that values beyond the training data take the same way.
  const float highest = from_order_key(buckets.back().highest);
  cuts.push_back(
      smaller(highest + (magnitude(highest) + 1e-5F), std::numeric_limits<float>::max()));
  column.bounded = cuts.back() > highest;
  column.bins = static_cast<std::uint32_t>(cuts.size()) - column.first_cut;
}

// For each feature in `info`, its number of categories. Without names, that is one more than the
// highest code on any worker.
std::vector<std::uint32_t> count_categories(Group& group, const Dataset& data, const Schema& schema,
                                            const IndexSet& used,
                                            std::span<const std::uint64_t> present,
                                            ThreadPool& pool) {
  std::vector<std::uint32_t> counts(schema.info.size());
  Range nameless{counts.size(), 0};
  for (std::size_t i = 0; i < counts.size(); ++i) {
    counts[i] = static_cast<std::uint32_t>(schema.info[i].categories.names.size());
    if (schema.categorical(i) && counts[i] == 0 && used.place_of(i) != IndexSet::kAbsent &&
        present[used.place_of(i)] > 0) {
      nameless = {std::min(nameless.begin, i), i + 1};
    }
  }
  if (nameless.end == 0) return counts;
  std::vector by_thread(pool.size(), counts);
  pool.run_ranges(data.rows(), kRowsPerTask, [&](Range rows, std::size_t thread) {
    data.for_each_value(rows, nameless, [&](std::size_t /*row*/, std::size_t feature, float code) {
      if (!schema.categorical(feature)) return;
      std::uint32_t& count = by_thread[thread][feature];
      count = std::max(count, static_cast<std::uint32_t>(code) + 1);
    });
  });
  for (const auto& found : by_thread) {
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] = std::max(counts[i], found[i]);
  }
  group.allreduce(counts, max_of<std::uint32_t>());
  return counts;
}

void place_columns(BinLayout& layout, const IndexSet& used, std::span<const std::uint64_t> present,
                   std::uint64_t rows) {
  std::erase_if(layout.columns, [&](const Column& column) { return column.codes() < 2; });
  const auto fits_byte = [&](const Column& column) { return column.codes() <= kByteCodes; };
  const auto is_full = [&](const Column& column) {
    return fits_byte(column) && present[used.place_of(column.feature)] * 4 >= rows;
  };
  // A second pass over the rows, for a few sparse columns, would cost more than their gaps.
  const auto full = static_cast<std::size_t>(std::ranges::count_if(layout.columns, is_full));
  const bool all_dense = layout.columns.size() - full <= std::min(full / 8, kFewSparseColumns) &&
                         std::ranges::all_of(layout.columns, fits_byte);
  const auto others = std::ranges::stable_partition(
      layout.columns, [&](const Column& column) { return all_dense || is_full(column); });
  layout.dense_columns = static_cast<std::uint32_t>(others.begin() - layout.columns.begin());
  for (std::uint32_t i = 0; i < layout.columns.size(); ++i) {
    Column& column = layout.columns[i];
    column.first_slot = layout.slots;
    layout.slots += i < layout.dense_columns ? column.codes() : column.bins;
    if (layout.slots > kMaxSlots)
      refuse("the data has over {}; lower max_bin", count_of(kMaxSlots, "bin"));
  }
}

}  // namespace

std::uint32_t BinLayout::column_of(std::uint32_t feature) const {
  const std::span all(columns);
  for (const std::span kind : {all.first(dense_columns), all.subspan(dense_columns)}) {
    const auto found = std::ranges::lower_bound(kind, feature, {}, &Column::feature);
    if (found != kind.end() && found->feature == feature)
      return static_cast<std::uint32_t>(&*found - all.data());
  }
  return kNoColumn;
}

std::uint32_t BinLayout::bins_below(const Column& column, float threshold) const {
  const auto edges = cuts_of(column).first(cuts_of(column).size() - (column.bounded ? 0 : 1));
  return static_cast<std::uint32_t>(std::ranges::upper_bound(edges, threshold) - edges.begin());
}

Range BinLayout::share_of_columns(Range range, std::size_t parts, std::size_t index) const {
  const Range all = slots_of(range);
  const Range share = part_of(all.size(), parts, index);
  const auto column_at = [&](std::size_t slot) {
    return static_cast<std::size_t>(
        std::ranges::lower_bound(columns, all.begin + slot, {}, &Column::first_slot) -
        columns.begin());
  };
  return {column_at(share.begin), column_at(share.end)};
}

SetTotals sum_up(Group& group, const Dataset& data) {
  ExactSum weight;
  float largest = 0;
  if (data.weights.empty()) {
    weight.add(static_cast<double>(data.rows()));
    largest = data.rows() > 0 ? 1 : 0;
  }
  for (const float value : data.weights) {
    weight.add(value);
    largest = larger(largest, value);
  }
  weight.carry();
  SetTotals totals;
  totals.rows = group.allreduce_value<std::uint64_t>(data.rows(), sum_of<std::uint64_t>());
  totals.weight = group.allreduce_value(weight, sum_of<ExactSum>()).value();
  totals.weight_scale =
      fixed_point_scale(group.allreduce_value(largest, max_of<float>()), totals.rows);
  if (totals.weight == 0) refuse("no row of the set {} has a weight above 0", quote(data.name));
  return totals;
}

BinLayout make_bin_layout(Group& group, const Dataset& data, const Schema& schema,
                          const SetTotals& totals, std::size_t max_bin, ThreadPool& pool) {
  const IndexSet used = features_in_use(group, data, schema.features, pool);
  ColumnSorter sorter(data, used, totals.weight_scale, pool);
  std::vector<std::uint64_t> present = sorter.counts();  // by place in `used`
  group.allreduce(present, sum_of<std::uint64_t>());
  const std::uint64_t max_values = std::max<std::uint64_t>(
      group.size() << 22, std::accumulate(present.begin(), present.end(), std::uint64_t{0}) / 8);

  const auto categories = count_categories(group, data, schema, used, present, pool);

  BinLayout layout;
  std::vector<std::uint32_t> numeric;  // places in `used`
  std::vector<std::uint32_t> numeric_columns;
  for (std::uint32_t place = 0; place < used.size(); ++place) {
    if (present[place] == 0) continue;
    Column column{.feature = used[place],
                  .categorical = schema.categorical(used[place]),
                  .has_missing = present[place] < totals.rows};
    if (column.categorical) {
      column.bins = categories[column.feature];
      if (column.bins > kMaxBins) {
        refuse("the column {} has more than {}; leave it out",
               quote(schema.name_of(column.feature)), count_of(kMaxBins, "different value"));
      }
    } else {
      numeric.push_back(place);
      numeric_columns.push_back(static_cast<std::uint32_t>(layout.columns.size()));
    }
    layout.columns.push_back(column);
  }

  // Each sort is a pass over all rows. So sorts are few, and one serves several refinements.
  const auto values_of = [&](std::size_t i) { return present[numeric[i]]; };
  const auto buckets_of = [&](std::size_t i) {
    return std::min<std::uint64_t>(values_of(i), 4 * max_bin);
  };
  for (Range batch; batch.end < numeric.size();) {
    batch = next_batch({batch.end, numeric.size()}, max_values, values_of);
    const auto sorted = sorter.sort(std::span(numeric).subspan(batch.begin, batch.size()));
    for (Range some{batch.begin, batch.begin}; some.end < batch.end;) {
      some = next_batch({some.end, batch.end}, kMaxBuckets, buckets_of);
      const auto buckets = refine_buckets(
          group, std::span(sorted).subspan(some.begin - batch.begin, some.size()), max_bin, pool);
      for (std::size_t i = 0; i < some.size(); ++i)
        add_cuts(layout.columns[numeric_columns[some.begin + i]], buckets[i], max_bin, layout.cuts);
    }
  }
  place_columns(layout, used, present, totals.rows);
  return layout;
}

}  // namespace treering
