#include "binning/host_refinement.h"

#include <algorithm>

namespace treering {
namespace {

constexpr std::size_t kFeaturesPerTask = 4;
constexpr std::size_t kBucketsPerTask = 32;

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

}  // namespace

std::unique_ptr<Refinement> host_refinement(std::span<const SortedValues> features,
                                            std::uint32_t max_bin, ThreadPool& pool) {
  return std::make_unique<HostRefinement>(features, max_bin, pool);
}

}  // namespace treering
