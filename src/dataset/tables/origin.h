#pragma once

// Lets a table that was read from a path follow its job to another number of workers.

#include <functional>

#include "collective/seat.h"
#include "dataset/tables/table.h"

namespace treering {

struct TableOrigin {
  Seat seat;  // whose shard the table holds
  // Reads the shard of another seat. It makes no collective calls.
  std::function<Table(Seat)> read;
};

// Replaces the table's rows by the shard of `seat`, unless it holds that shard or has no origin.
// The names and types that the program gave to its columns stay.
void take_shard(Table& table, Seat seat);

}  // namespace treering
