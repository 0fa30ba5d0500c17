#include "dataset/tables/origin.h"

#include "base/text.h"
#include "collective/agree.h"

namespace treering {

bool take_share(Table& table, Seat seat) {
  if (!table.origin || table.origin->seat == seat) return false;
  Table share = table.origin->read(seat);
  share.origin = std::make_shared<TableOrigin>(TableOrigin{seat, table.origin->read});
  share.schema.names = std::move(table.schema.names);
  share.schema.info.resize(table.schema.info.size());
  for (std::size_t i = 0; i < table.schema.info.size(); ++i)
    share.schema.info[i].categorical = table.schema.info[i].categorical;
  table = std::move(share);
  return true;
}

bool take_shares(Group& group, std::span<NamedTable> sets) {
  if (!group.may_shrink()) return false;
  bool changed = false;
  check_together(group, [&] {
    for (auto& [name, table] : sets) {
      if (!table.origin) {
        refuse(
            "this program cannot go on with fewer workers, since no other worker could read a lost "
            "one's rows of the set {}\n  next: leave --min-workers out, or make each set as "
            "DMatrix(path), with the label and weight given as column names, without split=False, "
            "and do not slice or change it",
            quote(name));
      }
      changed = take_share(table, {group.rank(), group.size()}) || changed;
    }
  });
  return changed;
}

}  // namespace treering
