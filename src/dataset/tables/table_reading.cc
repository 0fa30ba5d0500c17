#include "dataset/tables/table_reading.h"

#include "base/text.h"
#include "dataset/tables/table_columns.h"
#include "formats/cells/dates.h"

namespace treering {
namespace {

TimeKind time_in(const Schema& schema, std::size_t feature) {
  return schema.categorical(feature) ? TimeKind::kNone : schema.reading.time_of(feature);
}

std::string_view describe_column(const Schema& schema, std::size_t feature) {
  return schema.categorical(feature) ? "categories" : describe(time_in(schema, feature));
}

}  // namespace

void require_same_times(const Table& table, const Schema& model, Naming naming) {
  if (table.schema.reading.times.empty() && model.reading.times.empty()) return;
  const ColumnOrder order = match_columns(table, model, "the model", naming);
  for (std::size_t feature = 0; feature < model.features; ++feature) {
    const std::size_t source = order[feature];
    const TimeKind given = time_in(table.schema, source);
    // Dates find their categories as numbers do.
    if (given == TimeKind::kDate && kind_of(model, feature) == ColumnKind::kNames) continue;
    // Only text files could give times to a model that does not mark them.
    const bool may_be_unmarked = table.from_text_file && !model.categorical(feature);
    const bool fits =
        may_be_unmarked ? model.reading.accepts(feature, given) : given == time_in(model, feature);
    if (fits || !has_values(table, source)) continue;
    const std::string_view wanted = describe_column(model, feature);
    refuse("{} has {}, but in the model it has {}\n  next: give it as {}{}",
           column_name(table.schema, source), describe_column(table.schema, source), wanted, wanted,
           given == TimeKind::kNone
               ? ", from a data frame, a table file or Matrix::set_times; or, to have the model "
                 "take plain seconds, remove its attribute treering_times"
               : ", as in training");
  }
}

void require_base_margins(const Dataset& data, const Schema& model) {
  if (!model.reading.base_margins || data.rows() == 0 || !data.base_margins.empty()) return;
  refuse(
      "the rows have no base_margin, but those that the model learns from have one\n  next: give "
      "these rows theirs, or zeros for the sum of the trees alone; or, to start from the base "
      "score, remove the trained model's attribute treering_base_margin");
}

std::vector<TimeFeature> joined_times(const Table& table, const Table& batch) {
  if (table.schema.reading.times.empty() && batch.schema.reading.times.empty()) return {};
  const ColumnOrder order = match_columns(batch, table.schema, "an earlier batch");
  std::vector<TimeFeature> times;
  for (std::uint32_t feature = 0; feature < table.schema.features; ++feature) {
    TimeKind kind = time_in(table.schema, feature);
    const TimeKind now = time_in(batch.schema, order[feature]);
    if (now != kind && has_values(batch, order[feature])) {
      if (has_values(table, feature)) {
        refuse("{} has {}, but in an earlier batch it has {}; give it one type in all batches",
               column_name(table.schema, feature), describe_column(batch.schema, order[feature]),
               describe_column(table.schema, feature));
      }
      kind = now;
    }
    if (kind != TimeKind::kNone) times.push_back({feature, kind});
  }
  return times;
}

}  // namespace treering
