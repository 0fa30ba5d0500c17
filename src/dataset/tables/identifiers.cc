#include "dataset/tables/identifiers.h"

#include "base/text.h"
#include "formats/csv/column_types.h"

namespace treering {
namespace {

// More values than this show that a column is no identifier, since a model has no more categories.
constexpr std::uint64_t kEnoughValues = 2 * std::uint64_t{kMaxBins};

bool is_like_identifier(std::uint64_t values, std::size_t distinct) {
  return is_identifier({.words = values}, distinct);
}

// It stops once the count shows that the column is no identifier.
std::uint64_t count_values(const Table& table, std::size_t feature, std::size_t distinct) {
  constexpr std::size_t kRowsAtOnce = 4096;
  if (table.rows() == 0) return 0;
  const CategorySource& source = table.category_source(feature);
  if (!table.path.empty() || !source.declared.empty() || source.type == CategoryType::kValues)
    return kEnoughValues;
  std::uint64_t count = 0;
  for (std::size_t row = 0; row < table.rows() && is_like_identifier(count, distinct);
       row += kRowsAtOnce) {
    table.values().for_each_value({row, std::min(table.rows(), row + kRowsAtOnce)},
                                  {feature, feature + 1},
                                  [&](std::size_t, std::size_t, float) { ++count; });
  }
  return count;
}

}  // namespace

std::string describe_identifiers(const std::vector<std::string>& names) {
  return fmt::format(
      "warning: {} {} a different value in almost every row, like an identifier, which trees can "
      "only memorise",
      quote_list(names), names.size() == 1 ? "has" : "have");
}

std::string check_identifiers(Group& group, const Table& training, const Schema& schema) {
  const auto distinct = [&](std::size_t i) { return schema.info[i].categories.names.size(); };
  std::vector<std::size_t> features;
  std::vector<std::uint64_t> counts;
  for (std::size_t i = 0; i < schema.info.size(); ++i) {
    if (!is_like_identifier(0, distinct(i))) continue;
    features.push_back(i);
    counts.push_back(count_values(training, i, distinct(i)));
  }
  if (features.empty()) return "";
  group.allreduce(counts, sum_of<std::uint64_t>());
  std::vector<std::string> names;
  for (std::size_t i = 0; i < features.size(); ++i) {
    if (is_like_identifier(counts[i], distinct(features[i])))
      names.push_back(schema.name_of(features[i]));
  }
  if (names.empty()) return "";
  return describe_identifiers(names) +
         "\n  next: leave such a column out, or keep it by declaring its categories, as a pandas "
         "Categorical, a Polars Enum or an ordered dictionary";
}

}  // namespace treering
