#pragma once

// The model by which a job divides its rows. A round takes as long as the slowest worker's own
// work, plus an overhead that no division changes. A worker that is often paused, as by a CPU quota
// or a busy host, stops all the others at their next collective, however few rows it has.

#include <cstdint>
#include <span>
#include <vector>

namespace treering {

struct WorkerSpeed {
  double speed = 0;    // rows a second, while it runs
  double running = 1;  // the fraction of the time for which it lets the others run
  std::uint64_t most_rows = UINT64_MAX;
};

struct Shares {
  std::vector<std::uint64_t> rows;  // by rank
  std::vector<std::uint8_t> aside;  // by rank: 1 for a worker that takes no part in the rounds
  double round_seconds = 0;
};

// Returns the shares with the shortest round. The workers must have room for all `rows`.
Shares best_shares(std::span<const WorkerSpeed> workers, std::uint64_t rows, double overhead,
                   bool may_set_aside);

// Returns the time of a round under these shares.
double predict_round(std::span<const WorkerSpeed> workers, const Shares& shares, double overhead);

}  // namespace treering
