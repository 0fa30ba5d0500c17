#include "train/annotations.h"

#include <algorithm>

#include "base/text.h"
#include "collective/agree.h"

namespace treering {
namespace {

using Values = std::vector<float>;

Values join_weights(Group& group, const Table& own, const Order& rows, const Order& queries) {
  const std::size_t count =
      own.rows() == 0 || own.query_starts.empty() ? 0 : own.query_starts.size() - 1;
  const bool by_row = !own.weights.empty() && own.weights.size() != count;
  if (group.allreduce_value(by_row ? 1 : 0, max_of<int>()) == 0)
    return join_values(queries, group.allgather_values(own.weights.get()), 1);
  Values spread = by_row ? own.weights.get() : Values{};
  for (std::size_t query = 0; !by_row && query < own.weights.size(); ++query)
    spread.resize(own.query_starts[query + 1], own.weights[query]);
  return join_values(rows, group.allgather_values(spread), 1);
}

}  // namespace

Table gather_annotations(Group& group, const Table& own) {
  const Order rows = order_rows(group.allgather_values(
      own.places.empty() ? std::vector<Stretch>{{0, own.rows()}} : own.places));
  const auto starts = group.allgather_values(own.query_starts);
  Table all;
  for (const Holding& holding : rows) all.add({.count = holding.range.size()}, nullptr);
  all.query_starts = join_queries(rows, starts);
  all.labels = join_values(rows, group.allgather_values(own.labels.get()), 0);
  for (const auto member : {&Table::lower_bounds, &Table::upper_bounds}) {
    all.*member = join_values(rows, group.allgather_values(own.*member), 0);
  }
  all.base_margins = join_values(rows, group.allgather_values(own.base_margins.get()), 0);
  all.targets = std::max<std::size_t>(all.labels.size() / std::max<std::size_t>(all.rows(), 1), 1);
  all.weights = join_weights(group, own, rows, order_queries(rows, starts));
  return all;
}

void require_same_classes(Group& group, std::span<const NamedTable> sets, const Schema& schema) {
  check_together(group, [&] {
    for (const auto& [name, table] : sets) {
      const std::vector<std::string>& own = table.schema.classes;
      if (table.rows() == 0 || std::ranges::mismatch(own, schema.classes).in1 == own.end())
        continue;
      refuse(
          "the set {} numbers its text labels as {}, but the model as {}, which would mislead a "
          "custom objective or metric\n  next: give the labels as numbers",
          quote(name), quote_list(own), quote_list(schema.classes));
    }
  });
}

}  // namespace treering
