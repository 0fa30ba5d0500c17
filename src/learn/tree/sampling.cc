#include "learn/tree/sampling.h"

#include <algorithm>
#include <array>

namespace treering {
namespace {

constexpr int kBucketBits = 6;

// Returns the draw that has `rank` smaller ones. Draws are uniform, so a count by their top bits
// leaves only a few to compare. That is several times faster than nth_element over all of them.
std::uint64_t draw_at_rank(std::span<const std::uint64_t> draws, std::size_t rank,
                           std::vector<std::uint64_t>& in_bucket) {
  const auto bucket_of = [](std::uint64_t draw) { return draw >> (64 - kBucketBits); };
  std::array<std::uint32_t, 1U << kBucketBits> counts{};
  for (const std::uint64_t draw : draws) ++counts[bucket_of(draw)];
  std::size_t bucket = 0;
  for (; rank >= counts[bucket]; ++bucket) rank -= counts[bucket];
  in_bucket.clear();
  for (const std::uint64_t draw : draws) {
    if (bucket_of(draw) == bucket) in_bucket.push_back(draw);
  }
  std::ranges::nth_element(in_bucket, in_bucket.begin() + static_cast<std::ptrdiff_t>(rank));
  return in_bucket[rank];
}

}  // namespace

ColumnSet ColumnSet::of(ColumnMask mask) {
  ColumnSet set{std::move(mask)};
  for (std::uint32_t column = 0; column < set.mask.size(); ++column) {
    if (set.mask[column] != 0) set.columns.push_back(column);
  }
  return set;
}

ColumnSet ColumnSampler::sample(const ColumnSet& from, float fraction, RandomKey key) {
  if (fraction == 1) return from;
  ColumnMask chosen;
  sample_mask(from, fraction, key, chosen);
  return ColumnSet::of(std::move(chosen));
}

void ColumnSampler::sample_mask(const ColumnSet& from, float fraction, RandomKey key,
                                ColumnMask& chosen) {
  const std::span<const Column> all = layout_.columns;
  const std::span<const std::uint32_t> listed = from.columns;
  const auto column_at = [&](std::size_t i) { return listed.empty() ? i : listed[i]; };
  chosen.assign(all.size(), 0);
  draws_.resize(listed.empty() ? all.size() : listed.size());
  if (draws_.empty()) return;
  const std::span<std::uint64_t> draws = draws_;
  for (std::size_t i = 0; i < draws.size(); ++i)
    draws[i] = draw_of_feature(key, all[column_at(i)].feature);
  const std::uint64_t last_kept =
      draw_at_rank(draws, columns_kept(fraction, draws.size()) - 1, in_bucket_);
  std::uint8_t* const mask = chosen.data();
  for (std::size_t i = 0; i < draws.size(); ++i) mask[column_at(i)] = draws[i] <= last_kept ? 1 : 0;
}

ColumnMask sample_columns(const BinLayout& layout, const ColumnMask& allowed, float fraction,
                          RandomKey key) {
  return ColumnSampler(layout).sample(ColumnSet::of(allowed), fraction, key).mask;
}

}  // namespace treering
