#include "train/balance/transfers.h"

#include <algorithm>
#include <numeric>

namespace treering {
namespace {

struct Transfer {
  std::uint64_t to = 0;
  Stretches rows;

  auto fields() { return std::tie(to, rows); }
};

std::uint64_t count_rows(const Stretches& stretches) {
  std::uint64_t rows = 0;
  for (const Stretch& stretch : stretches) rows += stretch.rows;
  return rows;
}

// Returns each rank's rows of one set beyond its share, which is negative if it lacks some.
std::vector<std::int64_t> surpluses(const Shares& shares, std::span<const std::uint64_t> held) {
  __extension__ using Wide = unsigned __int128;
  const Wide rows = std::reduce(held.begin(), held.end());
  const std::uint64_t all_shares = std::reduce(shares.rows.begin(), shares.rows.end());
  std::vector<std::int64_t> surplus;
  std::uint64_t shares_so_far = 0;
  std::uint64_t edge = 0;
  for (std::size_t rank = 0; rank < held.size(); ++rank) {
    shares_so_far += shares.rows[rank];
    const auto next = static_cast<std::uint64_t>(rows * shares_so_far / all_shares);
    surplus.push_back(static_cast<std::int64_t>(held[rank] - (next - std::exchange(edge, next))));
  }
  return surplus;
}

// Givers and takers are matched in the order of their ranks. A giver parts with its last rows.
std::vector<Transfer> own_transfers(const Dataset& set, std::size_t rank,
                                    std::vector<std::int64_t> surplus) {
  std::vector<Transfer> transfers;
  std::size_t wanted_end = set.rows();
  std::size_t end = set.rows();
  for (std::size_t giver = 0, taker = 0; giver <= rank; ++giver) {
    while (surplus[giver] > 0) {
      while (surplus[taker] >= 0) ++taker;
      const std::int64_t count = std::min(surplus[giver], -surplus[taker]);
      surplus[giver] -= count;
      surplus[taker] += count;
      if (giver < rank) continue;
      wanted_end -= static_cast<std::size_t>(count);
      const std::size_t begin = set.query_starts.empty()
                                    ? wanted_end
                                    : *std::ranges::lower_bound(set.query_starts, wanted_end);
      transfers.push_back({taker, positions_of(set, {begin, end})});
      end = begin;
    }
  }
  return transfers;
}

}  // namespace

std::uint64_t transfer_rows(Group& group, const TrainingData& own, const Shares& shares,
                            std::vector<std::vector<Stretches>>& holdings) {
  std::uint64_t moved = 0;
  for (std::size_t set = 0; set < own.sets.size(); ++set) {
    std::vector<std::uint64_t> held;
    held.reserve(holdings.size());
    for (const auto& holding : holdings) held.push_back(count_rows(holding[set]));
    const auto all =
        group.allgather_values(own_transfers(own.sets[set], group.rank(), surpluses(shares, held)));
    for (std::size_t giver = 0; giver < all.size(); ++giver) {
      for (const auto& [taker, rows] : all[giver]) {
        holdings[giver][set] = without(holdings[giver][set], rows);
        holdings[taker][set] = joined(holdings[taker][set], rows);
        if (set == 0) moved += count_rows(rows);
      }
    }
  }
  return moved;
}

}  // namespace treering
