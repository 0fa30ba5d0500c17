#include "data/quantiles.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace treering {
namespace {

constexpr std::size_t kFanOut = 8;
constexpr std::size_t kBucketsPerBin = 4;  // at least; it bounds how unequal bins can be
constexpr std::size_t kFeaturesPerTask = 4;
constexpr std::size_t kBucketsPerTask = 32;

Bucket join(const Bucket& a, const Bucket& b) {
  return {a.weight + b.weight, std::min(a.lowest, b.lowest), std::max(a.highest, b.highest)};
}

Reducer bucket_reducer() {
  return make_reducer<Bucket>([](const Bucket& a, const Bucket& b) { return join(a, b); });
}

Bucket summarise(const SortedRun& run, std::size_t begin, std::size_t end) {
  if (begin == end) return {};
  const auto weight_before = [&](std::size_t i) {
    if (run.weight_through.empty()) return static_cast<std::int64_t>(i) * run.unit;
    return i == 0 ? 0 : run.weight_through[i - 1];
  };
  return {weight_before(end) - weight_before(begin), run.keys[begin], run.keys[end - 1]};
}

// Adds a run's share to the equal parts of a bucket's range.
void cut_bucket(const SortedRun& run, const Bucket& bucket, std::span<Bucket> parts) {
  auto at = std::ranges::lower_bound(run.keys, bucket.lowest);
  const auto end = std::upper_bound(at, run.keys.end(), bucket.highest);
  const std::uint64_t step = (bucket.highest - bucket.lowest) / kFanOut + 1;
  for (std::size_t i = 0; i < kFanOut; ++i) {
    const auto next = std::lower_bound(at, end, bucket.lowest + (i + 1) * step);
    parts[i] = join(parts[i], summarise(run, static_cast<std::size_t>(at - run.keys.begin()),
                                        static_cast<std::size_t>(next - run.keys.begin())));
    at = next;
  }
}

// One feature's buckets on their way down.
struct Refinement {
  std::vector<Bucket> buckets;
  std::int64_t too_heavy = 0;
  std::size_t max_bin = 0;
  Range parts;  // its place in this step's message

  bool must_cut(const Bucket& bucket) const {
    return bucket.lowest < bucket.highest &&
           (buckets.size() <= max_bin || bucket.weight > too_heavy);
  }

  void adopt(std::span<const Bucket> message) {
    std::vector<Bucket> finer;
    std::size_t at = parts.begin;
    for (const Bucket& bucket : buckets) {
      if (!must_cut(bucket)) {
        finer.push_back(bucket);
        continue;
      }
      std::ranges::copy_if(message.subspan(at, kFanOut), std::back_inserter(finer),
                           [](const Bucket& part) { return part.lowest <= part.highest; });
      at += kFanOut;
    }
    buckets = std::move(finer);
  }
};

// This worker's share of the parts of all buckets that must be cut.
std::vector<Bucket> propose(std::span<Refinement> states, std::span<const SortedValues> features,
                            ThreadPool& pool) {
  std::vector<std::pair<const SortedValues*, const Bucket*>> to_cut;
  for (std::size_t i = 0; i < states.size(); ++i) {
    Refinement& state = states[i];
    state.parts.begin = to_cut.size() * kFanOut;
    for (const Bucket& bucket : state.buckets) {
      if (state.must_cut(bucket)) to_cut.emplace_back(&features[i], &bucket);
    }
    state.parts.end = to_cut.size() * kFanOut;
  }
  std::vector<Bucket> message(to_cut.size() * kFanOut);
  pool.run_ranges(to_cut.size(), kBucketsPerTask, [&](Range range, std::size_t /*thread*/) {
    for (std::size_t i = range.begin; i < range.end; ++i) {
      for (const SortedRun& run : *to_cut[i].first) {
        cut_bucket(run, *to_cut[i].second, std::span(message).subspan(i * kFanOut, kFanOut));
      }
    }
  });
  return message;
}

}  // namespace

std::vector<std::vector<Bucket>> refine_buckets(Group& group,
                                                std::span<const SortedValues> features,
                                                std::size_t max_bin, ThreadPool& pool) {
  std::vector<Bucket> message;
  for (const SortedValues& values : features) {
    Bucket& whole = message.emplace_back();
    for (const SortedRun& run : values) whole = join(whole, summarise(run, 0, run.keys.size()));
  }
  group.allreduce(message, bucket_reducer());
  std::vector<Refinement> states;
  states.reserve(message.size());
  for (const Bucket& whole : message) {
    states.push_back(
        {{whole}, whole.weight / static_cast<std::int64_t>(max_bin * kBucketsPerBin), max_bin});
  }
  // Each step takes three bits off a bucket's range, so there are at most eleven.
  while (true) {
    message = propose(states, features, pool);
    if (message.empty()) break;
    group.allreduce(message, bucket_reducer());
    pool.run_ranges(states.size(), kFeaturesPerTask, [&](Range range, std::size_t /*thread*/) {
      for (std::size_t i = range.begin; i < range.end; ++i) {
        if (states[i].parts.size() > 0) states[i].adopt(message);
      }
    });
  }
  std::vector<std::vector<Bucket>> result;
  result.reserve(states.size());
  for (Refinement& state : states) result.push_back(std::move(state.buckets));
  return result;
}

std::vector<float> choose_cuts(std::span<const Bucket> buckets, std::size_t bins) {
  std::vector<float> cuts;
  if (buckets.size() <= bins) {
    for (const Bucket& bucket : buckets.subspan(1)) cuts.push_back(from_order_key(bucket.lowest));
    return cuts;
  }
  std::int64_t total = 0;
  for (const Bucket& bucket : buckets) total += bucket.weight;
  const auto heavy = [&](const Bucket& b) {
    return b.weight > total / static_cast<std::int64_t>(bins);
  };
  // What the other values have yet to share, the open bin included.
  auto light_bins = static_cast<std::int64_t>(bins);
  std::int64_t light_weight = total;
  for (const Bucket& bucket : buckets) {
    if (!heavy(bucket)) continue;
    --light_bins;
    light_weight -= bucket.weight;
  }
  std::int64_t open = 0;
  for (std::size_t i = 0; i + 1 < buckets.size(); ++i) {
    const Bucket& next = buckets[i + 1];
    if (!heavy(buckets[i])) {
      open += buckets[i].weight;
      const bool full = heavy(next) || open + next.weight / 2 > light_weight / light_bins;
      if (light_bins == 1 || !full) continue;
      --light_bins;
    }
    light_weight -= std::exchange(open, 0);
    cuts.push_back(from_order_key(next.lowest));
  }
  return cuts;
}

}  // namespace treering
