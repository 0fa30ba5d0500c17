#include "dataset/tables/origin.h"

namespace treering {

void take_shard(Table& table, Seat seat) {
  if (!table.origin || table.origin->seat == seat) return;
  Table shard = table.origin->read(seat);
  shard.origin = std::make_shared<TableOrigin>(TableOrigin{seat, table.origin->read});
  shard.schema.names = std::move(table.schema.names);
  shard.schema.info.resize(table.schema.info.size());
  for (std::size_t i = 0; i < table.schema.info.size(); ++i)
    shard.schema.info[i].categorical = table.schema.info[i].categorical;
  table = std::move(shard);
}

}  // namespace treering
