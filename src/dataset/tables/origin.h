#pragma once

// Lets a table that was read from a path follow its job to another number of workers.

#include <functional>
#include <span>

#include "collective/seat.h"
#include "dataset/tables/table.h"

namespace treering {

struct TableOrigin {
  Seat seat;  // whose share the table holds
  // Reads the share of another seat. It makes no collective calls.
  std::function<Table(Seat)> read;
};

// Replaces the table's rows by the share of `seat`, unless it holds that share or has no origin.
// The names and types that the program gave to its columns stay. Returns whether the rows changed.
bool take_share(Table& table, Seat seat);

// Collective, and refuses on all ranks together. Gives each set this worker's share in `group`. If
// the job may shrink, it refuses a set without an origin. Returns whether any rows changed here.
bool take_shares(Group& group, std::span<NamedTable> sets);

}  // namespace treering
