#include "binning/bin_layout.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/fixed_point.h"
#include "base/index_set.h"
#include "base/text.h"
#include "base/value_passes.h"
#include "binning/column_sorter.h"

namespace treering {
namespace {

constexpr std::size_t kFewSparseColumns = 7;
constexpr std::uint64_t kMaxSlots = 1U << 28;
constexpr std::uint64_t kMaxBuckets = 1U << 20;

// Returns the features that have a value on any worker. With few features it returns them all,
// which saves a pass over the rows.
IndexSet features_in_use(Group& group, ColumnSorter& sorter, std::size_t features) {
  constexpr std::size_t kFewFeatures = 1U << 16;
  constexpr std::size_t kBits = 64;
  std::vector<std::uint32_t> used;
  if (features <= kFewFeatures) {
    used.resize(features);
    std::iota(used.begin(), used.end(), 0);
    return IndexSet(std::move(used));
  }
  std::vector<std::uint64_t> seen(divide_up(features, kBits));
  sorter.mark_features(seen);
  group.allreduce(seen, bit_or_of<std::uint64_t>());
  for (std::size_t i = 0; i < seen.size(); ++i) {
    for (std::uint64_t word = seen[i]; word != 0; word &= word - 1)
      used.push_back(static_cast<std::uint32_t>(i * kBits) +
                     static_cast<std::uint32_t>(std::countr_zero(word)));
  }
  return IndexSet(std::move(used));
}

// Returns the number of categories of each feature in `schema.info`. For a feature without category
// names, that is the highest code on any worker plus one.
std::vector<std::uint32_t> count_categories(Group& group, ColumnSorter& sorter,
                                            const Schema& schema, const IndexSet& used,
                                            std::span<const std::uint64_t> present) {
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
  sorter.count_categories(nameless, counts);
  group.allreduce(counts, max_of<std::uint32_t>());
  return counts;
}

// The numeric columns, whose cuts are yet to be found.
struct NumericColumns {
  std::vector<Column*> columns;
  std::vector<std::uint32_t> places;  // their indices among the features in use
  std::vector<std::uint64_t> values;  // how many values each has, over all workers
};

// Appends the cuts of a range of the numeric columns.
void add_cuts(Refinement& refinement, const NumericColumns& numeric, Range range,
              std::uint32_t max_bin, std::int64_t total_weight, std::vector<float>& cuts) {
  std::vector<Column> found;
  found.reserve(range.size());
  std::uint32_t room = 0;
  for (std::size_t i = range.begin; i < range.end; ++i) {
    found.emplace_back(*numeric.columns[i]).first_cut = room;
    room += static_cast<std::uint32_t>(std::min<std::uint64_t>(numeric.values[i], max_bin));
  }
  std::vector<float> spaced(room);
  refinement.choose_cuts(total_weight, found, spaced);
  for (std::size_t i = 0; i < found.size(); ++i) {
    Column& column = *numeric.columns[range.begin + i] = found[i];
    column.first_cut = static_cast<std::uint32_t>(cuts.size());
    const auto own = std::span(spaced).subspan(found[i].first_cut, column.bins);
    cuts.insert(cuts.end(), own.begin(), own.end());
  }
}

// Collective. Subdivides buckets until `must_cut` holds for none.
void refine_buckets(Group& group, Refinement& refinement) {
  const Reducer joining =
      make_reducer<Bucket>([](const Bucket& a, const Bucket& b) { return join(a, b); });
  // Each step after the first divides a bucket's 32-bit range by 8, so there are at most twelve.
  while (refinement.propose()) {
    // A single worker has nothing to merge, so the parts stay on its device.
    if (group.size() > 1) group.allreduce(std::as_writable_bytes(refinement.parts()), joining);
    refinement.adopt();
  }
}

// Columns are sorted in batches that every worker has room for, and refined in batches that bound
// the size of a message. Neither changes the result.
std::vector<float> find_cuts(Group& group, ColumnSorter& sorter, const NumericColumns& numeric,
                             std::uint32_t max_bin) {
  const std::int64_t total_weight =
      group.allreduce_value(sorter.total_weight(), sum_of<std::int64_t>());
  std::vector<float> cuts;
  for (std::size_t first = 0, end = 0; first < numeric.places.size(); first = end) {
    const auto rest = std::span(numeric.places).subspan(first);
    end = first + group.allreduce_value(sorter.places_that_fit(rest), min_of<std::size_t>());
    sorter.sort(rest.first(end - first));
    for (Range some{first, first}; some.begin < end; some.begin = some.end) {
      for (std::uint64_t buckets = 0; some.end < end && buckets < kMaxBuckets; ++some.end)
        buckets += std::min(numeric.values[some.end], std::uint64_t{kBucketsPerBin} * max_bin);
      const auto refinement = sorter.refinement({some.begin - first, some.end - first}, max_bin);
      refine_buckets(group, *refinement);
      add_cuts(*refinement, numeric, some, max_bin, total_weight, cuts);
    }
  }
  return cuts;
}

// Drops the constant columns, moves the dense ones to the front, and assigns the histogram slots.
void place_columns(BinLayout& layout, const IndexSet& used, std::span<const std::uint64_t> present,
                   std::uint64_t rows) {
  std::erase_if(layout.columns, [&](const Column& column) { return column.codes() < 2; });
  const auto fits_byte = [&](const Column& column) { return column.codes() <= kByteCodes; };
  const auto is_full = [&](const Column& column) {
    return fits_byte(column) && present[used.place_of(column.feature)] * 4 >= rows;
  };
  // A few sparse columns are stored densely too, which is cheaper than a second pass over the rows.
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

Range BinLayout::part_of_columns(Range range, std::size_t parts, std::size_t index) const {
  const Range all = slots_of(range);
  const Range part = part_of(all.size(), parts, index);
  const auto column_at = [&](std::size_t slot) {
    return static_cast<std::size_t>(
        std::ranges::lower_bound(columns, all.begin + slot, {}, &Column::first_slot) -
        columns.begin());
  };
  return {column_at(part.begin), column_at(part.end)};
}

SetTotals sum_up(Group& group, const Dataset& data, ThreadPool& pool) {
  ExactSum weight = sum_exactly(data.weights, pool);
  float largest = data.rows() > 0 ? 1 : 0;
  if (data.weights.empty()) {
    weight.add(static_cast<double>(data.rows()));
    weight.carry();
  } else {
    largest = summarise(data.weights, pool).highest();
  }
  SetTotals totals;
  totals.rows = group.allreduce_value<std::uint64_t>(data.rows(), sum_of<std::uint64_t>());
  totals.weight = group.allreduce_value(weight, sum_of<ExactSum>()).value();
  totals.weight_scale =
      fixed_point_scale(group.allreduce_value(largest, max_of<float>()), totals.rows);
  if (totals.weight == 0) refuse("no row of the set {} has a weight above 0", quote(data.name));
  return totals;
}

BinLayout make_bin_layout(Group& group, ColumnSorter& sorter, const Schema& schema,
                          std::uint64_t total_rows, std::uint32_t max_bin) {
  const IndexSet used = features_in_use(group, sorter, schema.features);
  std::vector<std::uint64_t> present = sorter.count_values(used);  // by place in `used`
  group.allreduce(present, sum_of<std::uint64_t>());
  const auto categories = count_categories(group, sorter, schema, used, present);

  BinLayout layout;
  layout.columns.reserve(used.size());  // so that pointers to them stay valid
  NumericColumns numeric;
  for (std::uint32_t place = 0; place < used.size(); ++place) {
    if (present[place] == 0) continue;
    Column& column =
        layout.columns.emplace_back(Column{.feature = used[place],
                                           .categorical = schema.categorical(used[place]),
                                           .has_missing = present[place] < total_rows});
    if (column.categorical) {
      column.bins = categories[column.feature];
      if (column.bins > kMaxBins) {
        refuse("the column {} has more than {}; leave it out",
               quote(schema.name_of(column.feature)), count_of(kMaxBins, "different value"));
      }
    } else {
      numeric.columns.push_back(&column);
      numeric.places.push_back(place);
      numeric.values.push_back(present[place]);
    }
  }
  layout.cuts = find_cuts(group, sorter, numeric, max_bin);
  place_columns(layout, used, present, total_rows);
  return layout;
}

}  // namespace treering
