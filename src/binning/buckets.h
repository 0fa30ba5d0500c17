#pragma once

// The rules that turn sorted values into buckets, and buckets into cuts. The host and the GPU
// kernels both call them, so that they find the same cuts. column_sorter.h describes the whole
// method.

#include <cstdint>
#include <limits>

#include "base/arithmetic.h"
#include "binning/column.h"

namespace treering {

inline constexpr std::uint32_t kPartsOfBucket = 8;
inline constexpr std::uint32_t kBucketsPerBin = 4;  // a minimum; it bounds how unequal bins can be

// A summary of one feature's values in a range of order keys. Both ends are values that occur in
// rows with a weight above 0. Rows of weight 0 do not affect a bucket, and so move no threshold.
struct Bucket {
  std::int64_t weight = 0;
  std::uint32_t lowest = UINT32_MAX;
  std::uint32_t highest = 0;

  constexpr bool empty() const { return lowest > highest; }

  // Divides the key range into kPartsOfBucket equal parts, and returns the first key of `part`. For
  // `part` = kPartsOfBucket, it returns the end of the range.
  constexpr std::uint64_t edge(std::uint32_t part) const {
    const std::uint64_t step = (highest - lowest) / kPartsOfBucket + 1;
    return smaller(lowest + part * step, highest + std::uint64_t{1});
  }
};

constexpr Bucket join(const Bucket& a, const Bucket& b) {
  return {a.weight + b.weight, smaller(a.lowest, b.lowest), larger(a.highest, b.highest)};
}

// Returns the most that a bucket of several distinct values may weigh. `total` is the feature's.
constexpr std::int64_t weight_limit(std::int64_t total, std::uint32_t max_bin) {
  return total / (std::int64_t{max_bin} * kBucketsPerBin);
}

// `buckets` is the number of buckets that the feature has so far.
constexpr bool must_cut(const Bucket& bucket, std::uint64_t buckets, std::uint32_t max_bin,
                        std::int64_t limit) {
  return bucket.lowest < bucket.highest && (buckets <= max_bin || bucket.weight > limit);
}

// A sorted run of one worker's values of one feature.
struct SortedRun {
  const std::uint32_t* keys = nullptr;  // order keys, ascending
  std::uint32_t size = 0;
  std::int64_t unit = 1;  // the weight of each value, if `weight_through` is null
  // The inclusive prefix sums of the weights. They start from `weight_before`, and may wrap around.
  const std::uint64_t* weight_through = nullptr;
  std::uint64_t weight_before = 0;

  constexpr Bucket summary() const {
    if (size == 0) return {};
    if (weight_through == nullptr) return {size * unit, keys[0], keys[size - 1]};
    const std::uint64_t weight = weight_up_to(size - 1);
    if (weight == 0) return {};
    const std::uint32_t first = weight_up_to(0) > 0 ? 0 : first_to_reach(1);
    const bool last_counts = size == 1 || weight_up_to(size - 2) < weight;
    return {static_cast<std::int64_t>(weight), keys[first],
            keys[last_counts ? size - 1 : first_to_reach(weight)]};
  }

  // Removes the values whose keys are below `end`, and returns them.
  constexpr SortedRun take_below(std::uint64_t end) {
    SortedRun taken = *this;
    taken.size = end == 0 ? 0 : count_up_to(keys, size, static_cast<std::uint32_t>(end - 1));
    keys += taken.size;
    size -= taken.size;
    if (weight_through != nullptr && taken.size > 0) {
      weight_before = weight_through[taken.size - 1];
      weight_through += taken.size;
    }
    return taken;
  }

 private:
  constexpr std::uint64_t weight_up_to(std::uint32_t last) const {
    return weight_through[last] - weight_before;
  }

  // Returns the index of the first value whose prefix sum reaches `weight`. There must be one.
  constexpr std::uint32_t first_to_reach(std::uint64_t weight) const {
    std::uint32_t low = 0;
    for (std::uint32_t high = size - 1; low < high;) {
      const std::uint32_t middle = low + (high - low) / 2;
      if (weight_up_to(middle) < weight) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
};

// A count of buckets, and their total weight.
struct Tally {
  std::int64_t count = 0;
  std::int64_t weight = 0;
};

// Merges a feature's final buckets into bins of about equal weight. A heavy value, which weighs
// more than an average bin, gets a bin of its own.
class CutChooser {
 public:
  // `total_weight` is the weight of all rows, including those where this feature is missing.
  constexpr CutChooser(const Bucket* buckets, std::uint32_t count, std::uint32_t max_bin,
                       std::int64_t total_weight)
      : buckets_(buckets), count_(count), max_bin_(max_bin), total_weight_(total_weight) {}

  // Counts the buckets that weigh more than `limit`. GPU threads each take every `stride`th bucket.
  constexpr Tally tally_above(std::int64_t limit, std::uint32_t first = 0,
                              std::uint32_t stride = 1) const {
    Tally tally;
    for (std::uint32_t i = first; i < count_; i += stride) {
      if (buckets_[i].weight > limit) tally = {tally.count + 1, tally.weight + buckets_[i].weight};
    }
    return tally;
  }

  constexpr std::int64_t weight_of_bin(const Tally& all) const { return all.weight / bins(all); }

  // Writes the column's cuts from its `first_cut` on, and sets its `bins` and `bounded`. `all` must
  // be `tally_above(0)`, and `heavy` must be `tally_above(weight_of_bin(all))`. There are no more
  // cuts than buckets, and no more than max_bin. A column that cannot be split gets no bins.
  constexpr void write(const Tally& all, const Tally& heavy, Column& column, float* cuts) const {
    column.bins = 0;
    if (all.count + (misses_weight(all) ? 1 : 0) < 2) return;
    cuts += column.first_cut;
    const std::uint32_t inner = write_inner_cuts(all, heavy, cuts);
    // The last cut is where XGBoost puts it, so that values above the training data go the same
    // way.
    const float highest = from_order_key(buckets_[count_ - 1].highest);
    const float last =
        smaller(highest + (magnitude(highest) + 1e-5F), std::numeric_limits<float>::max());
    cuts[inner] = last;
    column.bounded = last > highest;
    column.bins = inner + 1;
  }

 private:
  constexpr bool misses_weight(const Tally& all) const { return all.weight < total_weight_; }

  // Gives up one bin so that the code for "missing" still fits a byte, unless each distinct value
  // could have had a bin of its own.
  constexpr std::int64_t bins(const Tally& all) const {
    return max_bin_ - (misses_weight(all) && max_bin_ == kByteCodes && count_ > max_bin_ ? 1 : 0);
  }

  // Writes the lowest value of each bin after the first, and returns how many it wrote.
  constexpr std::uint32_t write_inner_cuts(const Tally& all, const Tally& heavy,
                                           float* cuts) const {
    const bool bin_for_each = all.count <= bins(all);
    const std::int64_t heavy_above = weight_of_bin(all);
    // The bins and the weight that remain for light values, including the bin being filled.
    std::int64_t light_bins = bins(all) - heavy.count;
    std::int64_t light_weight = all.weight - heavy.weight;
    std::int64_t fair_share = light_weight / light_bins;
    std::int64_t open = 0;
    std::uint32_t written = 0;
    for (std::uint32_t i = 1; i < count_; ++i) {
      const std::int64_t weight = buckets_[i - 1].weight;
      const Bucket next = buckets_[i];
      if (!bin_for_each && weight <= heavy_above) {
        open += weight;
        const bool full = next.weight > heavy_above || open + next.weight / 2 > fair_share;
        if (light_bins == 1 || !full) continue;
        light_weight -= open;
        open = 0;
        fair_share = light_weight / --light_bins;
      }
      cuts[written++] = from_order_key(next.lowest);
    }
    return written;
  }

  const Bucket* buckets_;
  std::uint32_t count_;
  std::uint32_t max_bin_;
  std::int64_t total_weight_;
};

}  // namespace treering
