#include "learn/exchange.h"

#include <algorithm>
#include <cstring>

namespace treering {
namespace {

// A split on the wire is this, and then room for its categories.
struct SplitHeader {
  Candidate candidate;
  std::size_t categories = 0;
};

SplitHeader header_at(const std::byte* record) {
  SplitHeader header;
  std::memcpy(&header, record, sizeof(header));
  return header;
}

void keep_better(std::byte* into, const std::byte* from, std::size_t bytes, std::size_t record) {
  for (std::size_t at = 0; at < bytes; at += record) {
    if (header_at(from + at).candidate.beats(header_at(into + at).candidate)) {
      std::memcpy(into + at, from + at, record);
    }
  }
}

}  // namespace

Range sum_own_columns(Group& group, const BinLayout& layout,
                      std::span<GradientSum* const> histograms, Buffer<GradientSum>& wire,
                      ThreadPool& pool) {
  const auto columns_of = [&](std::size_t rank) {
    return layout.share_of_columns({0, layout.columns.size()}, group.size(), rank);
  };
  if (group.size() == 1) return columns_of(0);

  // The wire holds rank 0's slots of every histogram, then rank 1's, and so on.
  std::vector<Range> slots;
  std::vector<std::size_t> edges = {0};
  for (std::size_t rank = 0; rank < group.size(); ++rank) {
    slots.push_back(layout.slots_of(columns_of(rank)));
    edges.push_back(slots.back().end * histograms.size() * sizeof(GradientSum));
  }
  const auto on_wire = [&](const Range& share, std::size_t histogram) {
    return wire.data() + share.begin * histograms.size() + histogram * share.size();
  };
  wire.resize(layout.slots * histograms.size());
  pool.run(histograms.size(), [&](std::size_t i, std::size_t /*thread*/) {
    for (const Range& share : slots)
      std::copy_n(histograms[i] + share.begin, share.size(), on_wire(share, i));
  });
  group.reduce_scatter(std::as_writable_bytes(std::span(wire)), edges, sum_of<std::int64_t>());
  const Range& own = slots[group.rank()];
  pool.run(histograms.size(), [&](std::size_t i, std::size_t /*thread*/) {
    std::copy_n(on_wire(own, i), own.size(), histograms[i] + own.begin);
  });
  return columns_of(group.rank());
}

void keep_best_splits(Group& group, std::span<Split> splits, std::size_t max_categories) {
  if (group.size() == 1) return;
  const std::size_t record = sizeof(SplitHeader) + max_categories * sizeof(std::uint16_t);
  Bytes wire(splits.size() * record);
  for (std::size_t i = 0; i < splits.size(); ++i) {
    const SplitHeader header{splits[i].candidate, splits[i].categories.size()};
    std::memcpy(&wire[i * record], &header, sizeof(header));
    std::ranges::copy(std::as_bytes(std::span(splits[i].categories)),
                      &wire[i * record] + sizeof(header));
  }
  group.allreduce(wire,
                  {Op::kCustom, Kind::kOpaque, static_cast<std::uint32_t>(record), keep_better});
  for (std::size_t i = 0; i < splits.size(); ++i) {
    const SplitHeader header = header_at(&wire[i * record]);
    splits[i] = {header.candidate, std::vector<std::uint16_t>(header.categories)};
    const auto codes = std::as_writable_bytes(std::span(splits[i].categories));
    std::copy_n(&wire[i * record] + sizeof(header), codes.size(), codes.begin());
  }
}

std::size_t max_listed_categories(const BinLayout& layout, const SplitRule& rule) {
  std::uint32_t most = 0;
  for (const Column& column : layout.columns) {
    if (column.categorical) most = std::max(most, std::min(column.bins, rule.max_cat_threshold));
  }
  return most;
}

}  // namespace treering
