#include "data/column_sorter.h"

#include "base/fixed_point.h"
#include "base/radix_sort.h"

namespace treering {

ColumnSorter::ColumnSorter(const Dataset& data, std::size_t features, double weight_scale,
                           ThreadPool& pool)
    : data_(data), weight_scale_(weight_scale), pool_(pool), counts_(pool.size()) {
  pool.run(counts_.size(), [&](std::size_t part, std::size_t /*thread*/) {
    counts_[part].resize(features);
    std::uint32_t* const counts = counts_[part].data();
    data.for_each_value(part_of(data.rows(), counts_.size(), part), {0, features},
                        [=](std::size_t, std::size_t feature, float) { ++counts[feature]; });
  });
}

std::vector<std::uint64_t> ColumnSorter::counts() const {
  std::vector<std::uint64_t> totals(counts_[0].size());
  for (const auto& counts : counts_) {
    for (std::size_t i = 0; i < totals.size(); ++i) totals[i] += counts[i];
  }
  return totals;
}

template <class Item, class Make>
void ColumnSorter::collect(std::span<const std::uint32_t> features,
                           std::span<const std::size_t> starts, Buffer<Item>& items,
                           Make make) const {
  items.resize(starts.back());
  const Range range{features.front(), features.back() + std::size_t{1}};
  pool_.run(counts_.size(), [&](std::size_t part, std::size_t /*thread*/) {
    std::vector<Item*> next(range.size());  // null for features that are not wanted
    for (std::size_t i = 0; i < features.size(); ++i) {
      std::size_t start = starts[i];
      for (std::size_t earlier = 0; earlier < part; ++earlier)
        start += counts_[earlier][features[i]];
      next[features[i] - range.begin] = items.data() + start;
    }
    data_.for_each_value(part_of(data_.rows(), counts_.size(), part), range,
                         [&](std::size_t row, std::size_t feature, float value) {
                           Item*& place = next[feature - range.begin];
                           if (place != nullptr) *place++ = make(row, order_key(value));
                         });
  });
}

std::vector<SortedValues> ColumnSorter::sort(std::span<const std::uint32_t> features) {
  if (features.empty()) return {};
  std::vector<std::size_t> starts = {0};
  for (const std::uint32_t feature : features) {
    starts.push_back(starts.back());
    for (const auto& counts : counts_) starts.back() += counts[feature];
  }
  const auto column = [&](auto& items, std::size_t i) {
    return std::span(items).subspan(starts[i], starts[i + 1] - starts[i]);
  };
  std::vector<SortedValues> sorted(features.size());

  if (data_.weights.empty()) {
    collect(features, starts, keys_, [](std::size_t /*row*/, std::uint32_t key) { return key; });
    std::vector<Buffer<std::uint32_t>> scratch(pool_.size());
    pool_.run(features.size(), [&](std::size_t i, std::size_t thread) {
      radix_sort(column(keys_, i), scratch[thread], [](std::uint32_t key) { return key; });
      sorted[i] = {.keys = column(keys_, i), .unit = to_fixed_positive(weight_scale_)};
    });
    return sorted;
  }

  // Each item holds a key and a weight, until a running total of weights takes its place.
  const auto key_of = [](std::int64_t item) { return static_cast<std::uint32_t>(item); };
  collect(features, starts, weights_, [&](std::size_t row, std::uint32_t key) {
    return std::int64_t{std::bit_cast<std::int32_t>(data_.weights[row])} << 32 | key;
  });
  keys_.resize(weights_.size());
  std::vector<Buffer<std::int64_t>> scratch(pool_.size());
  pool_.run(features.size(), [&](std::size_t i, std::size_t thread) {
    radix_sort(column(weights_, i), scratch[thread], key_of);
    std::int64_t total = 0;
    for (std::size_t at = starts[i]; at < starts[i + 1]; ++at) {
      const auto weight = std::bit_cast<float>(static_cast<std::int32_t>(weights_[at] >> 32));
      keys_[at] = key_of(weights_[at]);
      weights_[at] = total += to_fixed_positive(weight * weight_scale_);
    }
    sorted[i] = {column(keys_, i), column(weights_, i)};
  });
  return sorted;
}

}  // namespace treering
