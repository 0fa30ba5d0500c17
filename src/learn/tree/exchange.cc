#include "learn/tree/exchange.h"

#include <algorithm>
#include <cstring>

namespace treering {
namespace {

// On the wire, a split is this header followed by a fixed-size array for its categories.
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

// The route decides which worker owns which columns, so it must not depend on the batch's size.
const Route& route_of(const Group& group, const BinLayout& layout) {
  constexpr std::size_t kUsualBatch = 8;
  return group.route_for(kUsualBatch * layout.slots * sizeof(GradientSum));
}

Range columns_of_part(const Group& group, const BinLayout& layout, std::size_t part) {
  return layout.part_of_columns({0, layout.columns.size()}, group.size(), part);
}

std::vector<std::size_t> edges_of(const Group& group, const BinLayout& layout) {
  std::vector<std::size_t> edges = {0};
  for (std::size_t part = 0; part < group.size(); ++part)
    edges.push_back(layout.slots_of(columns_of_part(group, layout, part)).end);
  return edges;
}

std::vector<IntegerPair*> as_pairs(std::span<GradientSum* const> histograms) {
  static_assert(sizeof(GradientSum) == sizeof(IntegerPair));
  std::vector<IntegerPair*> buffers;
  buffers.reserve(histograms.size());
  for (GradientSum* const histogram : histograms)
    buffers.push_back(reinterpret_cast<IntegerPair*>(histogram));
  return buffers;
}

}  // namespace

HistogramExchange::HistogramExchange(Group& group, const BinLayout& layout,
                                     std::span<GradientSum* const> histograms)
    : buffers_(as_pairs(histograms)),
      own_columns_(columns_of_part(group, layout, route_of(group, layout).share)),
      stream_(group, route_of(group, layout), buffers_, edges_of(group, layout)) {}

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
