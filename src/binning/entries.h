#pragma once

// Helpers for transposing rows into columns by a counting sort, a batch of values at a time.

#include <array>
#include <cstdint>
#include <span>

#include "base/index_set.h"
#include "base/scatter.h"
#include "dataset/dataset.h"

namespace treering {

struct Entry {
  std::uint32_t row;
  std::uint32_t place;  // the feature's index in an IndexSet
  float value;
};

inline constexpr std::size_t kEntriesAtOnce = 512;

// Calls `visit(entries)` with batches of the values that are present in `rows`, in row order. Only
// the features at `places` in `features` are included.
template <class Visit>
void for_each_batch_of_entries(const Dataset& data, Range rows, const IndexSet& features,
                               Range places, Visit visit) {
  if (places.size() == 0) return;
  const Range wanted{features[places.begin], features[places.end - 1] + std::size_t{1}};
  const bool gapless = wanted.size() == places.size();
  const std::size_t to_place = places.begin - wanted.begin;
  std::array<Entry, kEntriesAtOnce> batch;
  std::size_t count = 0;
  data.for_each_value(rows, wanted, [&](std::size_t row, std::size_t feature, float value) {
    const auto place =
        gapless ? static_cast<std::uint32_t>(feature + to_place) : features.place_of(feature);
    if (place == IndexSet::kAbsent) return;
    batch[count++] = {static_cast<std::uint32_t>(row), place, value};
    if (count == batch.size()) visit(std::span<const Entry>(batch.data(), std::exchange(count, 0)));
  });
  visit(std::span<const Entry>(batch.data(), count));
}

template <class Count>
void count_by_place(std::span<const Entry> entries, Count* counts) {
  in_groups(
      entries, [=](const Entry& entry) { return entry.place; },
      [=](std::size_t /*i*/, std::uint32_t place) { ++counts[place]; });
}

// Sets `positions[i] = next[entries[i].place]++` for each entry.
template <class Position>
void assign_positions(std::span<const Entry> entries, Position* next, Position* positions) {
  in_groups(
      entries, [=](const Entry& entry) { return entry.place; },
      [=](std::size_t i, std::uint32_t place) { positions[i] = next[place]++; });
}

}  // namespace treering
