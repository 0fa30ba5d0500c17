#pragma once

#include "collective/group.h"
#include "dataset/row_moves.h"
#include "train/balance/shares.h"

namespace treering {

// Collective. `holdings` has the positions of all rows, by rank and set. This changes them to
// follow the shares, in every set alike, and returns how many of the training rows change workers.
// A worker only gives or only takes, and no query is divided.
std::uint64_t transfer_rows(Group& group, const TrainingData& own, const Shares& shares,
                            std::vector<std::vector<Stretches>>& holdings);

}  // namespace treering
