#include "binning/host_sorter.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <optional>

#include "base/buffer.h"
#include "base/fixed_point.h"
#include "base/memory.h"
#include "base/radix_sort.h"
#include "binning/entries.h"
#include "dataset/dataset.h"

namespace treering {
namespace {

// Long columns are sorted in several runs, which keeps all threads busy and each run in cache.
constexpr std::size_t kLongestRun = 1U << 20;
constexpr std::size_t kRowsPerTask = 4096;
constexpr std::size_t kFeaturesPerTask = 4;
constexpr std::size_t kBucketsPerTask = 32;

// All of one worker's values of one feature. How they are divided into runs does not affect the
// cuts.
using SortedValues = std::vector<SortedRun>;

// Merges a run's values into the parts of a bucket.
void cut_bucket(SortedRun run, const Bucket& bucket, std::span<Bucket> parts) {
  run.take_below(bucket.lowest);
  SortedRun inside = run.take_below(bucket.edge(kPartsOfBucket));
  for (std::uint32_t i = 0; i < kPartsOfBucket; ++i)
    parts[i] = join(parts[i], inside.take_below(bucket.edge(i + 1)).summary());
}

class HostRefinement final : public Refinement {
 public:
  HostRefinement(std::span<const SortedValues> values, std::uint32_t max_bin, ThreadPool& pool)
      : values_(values), max_bin_(max_bin), pool_(pool) {}

  bool propose() override {
    if (features_.empty()) {
      propose_wholes();
    } else {
      propose_parts();
    }
    return !parts_.empty();
  }

  std::span<Bucket> parts() override { return parts_; }

  void adopt() override {
    if (!features_.empty()) return for_each_feature([&](std::size_t i) { refine(features_[i]); });
    features_.reserve(parts_.size());
    for (const Bucket& whole : parts_)
      features_.push_back({{whole}, weight_limit(whole.weight, max_bin_)});
  }

  void choose_cuts(std::int64_t total_weight, std::span<Column> columns,
                   std::span<float> cuts) override {
    for_each_feature([&](std::size_t i) {
      const std::vector<Bucket>& buckets = features_[i].buckets;
      const CutChooser chooser(buckets.data(), static_cast<std::uint32_t>(buckets.size()), max_bin_,
                               total_weight);
      const Tally all = chooser.tally_above(0);
      chooser.write(all, chooser.tally_above(chooser.weight_of_bin(all)), columns[i], cuts.data());
    });
  }

 private:
  struct Feature {
    std::vector<Bucket> buckets;
    std::int64_t weight_limit = 0;
    Range parts;  // its range in `parts_` during this step
  };

  template <class Visit>
  void for_each_feature(Visit visit) {
    pool_.run_ranges(features_.size(), kFeaturesPerTask, [&](Range range, std::size_t /*thread*/) {
      for (std::size_t i = range.begin; i < range.end; ++i) visit(i);
    });
  }

  bool is_cut(const Feature& feature, const Bucket& bucket) const {
    return must_cut(bucket, feature.buckets.size(), max_bin_, feature.weight_limit);
  }

  void propose_wholes() {
    for (const SortedValues& values : values_) {
      Bucket& whole = parts_.emplace_back();
      for (const SortedRun& run : values) whole = join(whole, run.summary());
    }
  }

  void propose_parts() {
    std::vector<std::pair<const SortedValues*, const Bucket*>> to_cut;
    for (std::size_t i = 0; i < features_.size(); ++i) {
      Feature& feature = features_[i];
      feature.parts.begin = to_cut.size() * kPartsOfBucket;
      for (const Bucket& bucket : feature.buckets) {
        if (is_cut(feature, bucket)) to_cut.emplace_back(&values_[i], &bucket);
      }
      feature.parts.end = to_cut.size() * kPartsOfBucket;
    }
    parts_.assign(to_cut.size() * kPartsOfBucket, {});
    pool_.run_ranges(to_cut.size(), kBucketsPerTask, [&](Range range, std::size_t /*thread*/) {
      for (std::size_t i = range.begin; i < range.end; ++i) {
        for (const SortedRun& run : *to_cut[i].first)
          cut_bucket(run, *to_cut[i].second, parts().subspan(i * kPartsOfBucket, kPartsOfBucket));
      }
    });
  }

  void refine(Feature& feature) const {
    if (feature.parts.size() == 0) return;
    std::vector<Bucket> finer;
    std::size_t at = feature.parts.begin;
    for (const Bucket& bucket : feature.buckets) {
      if (!is_cut(feature, bucket)) {
        finer.push_back(bucket);
        continue;
      }
      std::ranges::remove_copy_if(std::span(parts_).subspan(at, kPartsOfBucket),
                                  std::back_inserter(finer), &Bucket::empty);
      at += kPartsOfBucket;
    }
    feature.buckets = std::move(finer);
  }

  std::span<const SortedValues> values_;
  std::uint32_t max_bin_;
  ThreadPool& pool_;
  std::vector<Feature> features_;  // empty until the first parts are adopted
  std::vector<Bucket> parts_;
};

// Returns how many parts to divide the rows into. More parts let an interrupt stop a pass sooner,
// but each needs a counter for every feature.
std::size_t count_parts(std::size_t rows, std::size_t features, std::size_t threads) {
  constexpr std::size_t kValuesPerPart = 1U << 23;
  constexpr std::size_t kMostCounts = 1U << 22;
  const std::size_t wanted =
      std::min({rows * features / kValuesPerPart, kMostCounts / (features + 1), rows / 1024});
  return std::max<std::size_t>(wanted / threads, 1) * threads;
}

class HostSorter final : public ColumnSorter {
 public:
  HostSorter(const Dataset& data, const Schema& schema, double weight_scale, ThreadPool& pool,
             MemoryBudget budget, std::uint32_t max_bin)
      : data_(data),
        schema_(schema),
        weight_scale_(weight_scale),
        pool_(pool),
        budget_(std::move(budget)),
        max_bin_(max_bin),
        spare_keys_(pool.size()),
        spare_weights_(pool.size()) {}

  void mark_features(std::span<std::uint64_t> seen) override;
  std::vector<std::uint64_t> count_values(const IndexSet& features) override;
  void count_categories(Range features, std::span<std::uint32_t> counts) override;
  std::int64_t total_weight() override;
  std::size_t places_that_fit(std::span<const std::uint32_t> places) override;
  void sort(std::span<const std::uint32_t> places) override;

  std::unique_ptr<Refinement> refinement(Range sorted, std::uint32_t max_bin) override {
    return std::make_unique<HostRefinement>(std::span(sorted_).subspan(sorted.begin, sorted.size()),
                                            max_bin, pool_);
  }

 private:
  // Calls `visit(entries)` for the values in one part of the rows and a range of places.
  template <class Visit>
  void for_each_batch(std::size_t part, Range places, Visit visit) const {
    for_each_batch_of_entries(data_, part_of(data_.rows(), through_.size(), part), *features_,
                              places, visit);
  }

  std::uint64_t bytes_to_sort(std::uint64_t values) const;
  void find_room(std::uint64_t wanted);

  template <class Item, class Make>
  void collect(std::span<const std::uint32_t> places, std::span<const std::size_t> starts,
               Buffer<Item>& items, Make make) const;

  const Dataset& data_;
  const Schema& schema_;
  double weight_scale_;
  ThreadPool& pool_;
  MemoryBudget budget_;
  std::uint32_t max_bin_;
  std::optional<std::uint64_t> room_;  // in bytes, for one sort
  std::size_t longest_run_ = kLongestRun;
  const IndexSet* features_ = nullptr;
  // `through_[part][place]` counts a feature's values in that part of the rows and all earlier
  // ones.
  std::vector<std::vector<std::uint32_t>> through_;
  Buffer<std::uint32_t> keys_;
  Buffer<std::uint64_t> weights_;
  std::vector<Buffer<std::uint32_t>> spare_keys_;  // by thread
  std::vector<Buffer<std::uint64_t>> spare_weights_;
  std::vector<SortedValues> sorted_;
};

void HostSorter::mark_features(std::span<std::uint64_t> seen) {
  constexpr std::size_t kBits = 64;
  pool_.run_ranges(data_.rows(), kRowsPerTask, [&](Range rows, std::size_t /*thread*/) {
    data_.for_each_value(rows, {0, schema_.features}, [&](std::size_t, std::size_t feature, float) {
      const std::atomic_ref word(seen[feature / kBits]);
      const std::uint64_t bit = std::uint64_t{1} << feature % kBits;
      if ((word.load(std::memory_order_relaxed) & bit) == 0) word |= bit;
    });
  });
}

std::vector<std::uint64_t> HostSorter::count_values(const IndexSet& features) {
  features_ = &features;
  through_.assign(count_parts(data_.rows(), features.size(), pool_.size()), {});
  pool_.run(through_.size(), [&](std::size_t part, std::size_t /*thread*/) {
    through_[part].resize(features.size());
    std::uint32_t* const counts = through_[part].data();
    for_each_batch(part, {0, features.size()},
                   [=](std::span<const Entry> entries) { count_by_place(entries, counts); });
  });
  for (std::size_t part = 1; part < through_.size(); ++part) {
    for (std::size_t i = 0; i < features.size(); ++i) through_[part][i] += through_[part - 1][i];
  }
  return {through_.back().begin(), through_.back().end()};
}

void HostSorter::count_categories(Range features, std::span<std::uint32_t> counts) {
  std::vector by_thread(pool_.size(), std::vector<std::uint32_t>(counts.size()));
  pool_.run_ranges(data_.rows(), kRowsPerTask, [&](Range rows, std::size_t thread) {
    data_.for_each_value(rows, features, [&](std::size_t /*row*/, std::size_t feature, float code) {
      if (!schema_.categorical(feature)) return;
      std::uint32_t& count = by_thread[thread][feature];
      if (!is_code(code)) refuse_changed_values();
      count = std::max(count, static_cast<std::uint32_t>(code) + 1);
    });
  });
  for (const auto& found : by_thread) {
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] = std::max(counts[i], found[i]);
  }
}

std::int64_t HostSorter::total_weight() {
  if (data_.weights.empty())
    return static_cast<std::int64_t>(data_.rows()) * to_fixed_positive(weight_scale_);
  std::int64_t total = 0;
  for (const float weight : data_.weights) total += to_fixed_positive(weight * weight_scale_);
  return total;
}

// Returns what a column's keys, weights and buckets take.
std::uint64_t HostSorter::bytes_to_sort(std::uint64_t values) const {
  const std::uint64_t buckets = std::min(values, std::uint64_t{kBucketsPerBin} * max_bin_);
  return values * (data_.weights.empty() ? 4 : 12) + buckets * 2 * kPartsOfBucket * sizeof(Bucket);
}

// Besides the columns, each thread has a tile and a spare run.
void HostSorter::find_room(std::uint64_t wanted) {
  constexpr std::uint64_t kTileBytes = 512U << 10;
  constexpr std::uint64_t kLeastRoom = 6U << 20;
  const std::uint64_t spare =
      pool_.size() * (data_.weights.empty() ? 4 : 8);  // for each value of a run
  const std::uint64_t tiles = pool_.size() * kTileBytes;
  wanted += tiles + 4 * spare * std::min(data_.rows(), kLongestRun);
  std::uint64_t room = budget_.room_for(wanted);
  // With so little, the job is about to be refused, and a pass for each column would only delay
  // that.
  if (room < kLeastRoom) room = std::min(wanted, 16 * kLeastRoom);
  if (room < wanted) longest_run_ = std::clamp(room / 4 / spare, kLongestRun / 32, kLongestRun);
  room_ = left_of(room, tiles + spare * std::min(data_.rows(), longest_run_)) / 8 * 7;
}

// Each sort takes a pass over all rows, so there are few. If the budget allows, each takes an
// eighth of the values, or with weights a tenth, which is about as much memory as the bins will
// take.
std::size_t HostSorter::places_that_fit(std::span<const std::uint32_t> places) {
  const std::vector<std::uint32_t>& counts = through_.back();
  const std::uint64_t limit = std::max<std::uint64_t>(
      1U << 22, std::accumulate(counts.begin(), counts.end(), std::uint64_t{0}) /
                    (data_.weights.empty() ? 8 : 10));
  std::size_t fitting = 0;
  std::uint64_t bytes = 0;
  for (std::uint64_t values = 0; fitting < places.size() && values < limit; ++fitting) {
    values += counts[places[fitting]];
    bytes += bytes_to_sort(counts[places[fitting]]);
  }
  // Later sorts reuse the buffers of the first, which then count as resident.
  if (!room_) find_room(2 * bytes);
  while (fitting > 1 && bytes > room_.value()) bytes -= bytes_to_sort(counts[places[--fitting]]);
  return fitting;
}

template <class Item, class Make>
void HostSorter::collect(std::span<const std::uint32_t> places, std::span<const std::size_t> starts,
                         Buffer<Item>& items, Make make) const {
  resize_anew(items, starts.back());
  const Range range{places.front(), places.back() + std::size_t{1}};
  pool_.run(through_.size(), [&](std::size_t part, std::size_t /*thread*/) {
    struct Room {
      Item* next = nullptr;
      Item* end = nullptr;
      bool full() const { return next == end; }
    };
    std::vector<Room> rooms(range.size());  // empty for features that are not in `places`
    Item unwanted{};
    for (std::size_t i = 0; i < places.size(); ++i) {
      Item* const first = items.data() + starts[i];
      rooms[places[i] - range.begin] = {first + (part == 0 ? 0 : through_[part - 1][places[i]]),
                                        first + through_[part][places[i]]};
    }
    for_each_batch(part, range, [&](std::span<const Entry> entries) {
      std::array<Item*, kEntriesAtOnce> targets;
      in_groups(
          entries, [&](const Entry& entry) { return &rooms[entry.place - range.begin]; },
          [&](std::size_t i, Room* room) { targets[i] = room->full() ? &unwanted : room->next++; });
      in_groups(
          std::span(targets).first(entries.size()), [](Item* target) { return target; },
          [&](std::size_t i, Item* target) {
            *target = make(entries[i].row, order_key(entries[i].value));
          });
    });
    if (!std::ranges::all_of(rooms, &Room::full)) refuse_changed_values();
  });
}

void HostSorter::sort(std::span<const std::uint32_t> places) {
  std::vector<std::size_t> starts = {0};
  starts.reserve(places.size() + 1);
  for (const std::uint32_t place : places) {
    starts.push_back(starts.back() + through_.back()[place]);
  }
  sorted_.assign(places.size(), {});
  std::vector<std::pair<SortedRun*, Range>> runs;
  for (std::size_t i = 0; i < places.size(); ++i) {
    const std::size_t count = starts[i + 1] - starts[i];
    sorted_[i].resize(divide_up(count, longest_run_));
    for (std::size_t run = 0; run < sorted_[i].size(); ++run) {
      const Range part = part_of(count, sorted_[i].size(), run);
      runs.emplace_back(&sorted_[i][run], Range{starts[i] + part.begin, starts[i] + part.end});
    }
  }
  const auto slice = [](auto& items, Range range) {
    return std::span(items).subspan(range.begin, range.size());
  };

  if (data_.weights.empty()) {
    collect(places, starts, keys_, [](std::size_t /*row*/, std::uint32_t key) { return key; });
    pool_.run(runs.size(), [&](std::size_t i, std::size_t thread) {
      const auto [run, range] = runs[i];
      radix_sort(slice(keys_, range), spare_keys_[thread], [](std::uint32_t key) { return key; });
      *run = {&keys_[range.begin], static_cast<std::uint32_t>(range.size()),
              to_fixed_positive(weight_scale_)};
    });
    return;
  }

  // Each item packs a weight and a key. After the sort, a prefix sum of the weights replaces it.
  const auto key_of = [](std::uint64_t item) { return static_cast<std::uint32_t>(item); };
  const float* const weights = data_.weights.data();
  collect(places, starts, weights_, [&](std::size_t row, std::uint32_t key) {
    return std::uint64_t{std::bit_cast<std::uint32_t>(weights[row])} << 32 | key;
  });
  resize_anew(keys_, weights_.size());
  pool_.run(runs.size(), [&](std::size_t i, std::size_t thread) {
    const auto [run, range] = runs[i];
    radix_sort(slice(weights_, range), spare_weights_[thread], key_of);
    std::int64_t total = 0;
    for (std::size_t at = range.begin; at < range.end; ++at) {
      const auto weight = std::bit_cast<float>(static_cast<std::uint32_t>(weights_[at] >> 32));
      keys_[at] = key_of(weights_[at]);
      total += to_fixed_positive(weight * weight_scale_);
      weights_[at] = static_cast<std::uint64_t>(total);
    }
    *run = {.keys = &keys_[range.begin],
            .size = static_cast<std::uint32_t>(range.size()),
            .weight_through = &weights_[range.begin]};
  });
}

}  // namespace

std::unique_ptr<ColumnSorter> host_sorter(const Dataset& data, const Schema& schema,
                                          double weight_scale, ThreadPool& pool,
                                          MemoryBudget budget, std::uint32_t max_bin) {
  return std::make_unique<HostSorter>(data, schema, weight_scale, pool, std::move(budget), max_bin);
}

}  // namespace treering
