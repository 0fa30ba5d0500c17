#pragma once

#include "binning/bin_layout.h"
#include "binning/host_sorter.h"

namespace treering {

// Collective. The layout that the host's sorter finds.
inline BinLayout make_bin_layout(Group& group, const Dataset& data, const Schema& schema,
                                 const SetTotals& totals, std::size_t max_bin, ThreadPool& pool) {
  return make_bin_layout(group, *host_sorter(data, schema, totals.weight_scale, pool), schema,
                         totals.rows, static_cast<std::uint32_t>(max_bin));
}

}  // namespace treering
