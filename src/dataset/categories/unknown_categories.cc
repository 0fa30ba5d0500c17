#include "dataset/categories/unknown_categories.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace treering {
namespace {

constexpr std::size_t kMostNames = 1000;
constexpr std::size_t kMostColumnsShown = 10;

}  // namespace

// One more than the limit shows that there are more.
void UnknownCategories::Column::add_name(const std::string& name) {
  const auto place = std::ranges::lower_bound(names, name);
  if (place != names.end() && *place == name) return;
  names.insert(place, name);
  if (names.size() > kMostNames + 1) names.pop_back();
}

UnknownCategories::Column& UnknownCategories::column(std::size_t feature) {
  if (feature >= columns_.size()) columns_.resize(feature + 1);
  return columns_[feature];
}

void UnknownCategories::add_match(std::size_t feature) { column(feature).has_models_type = true; }

void UnknownCategories::add(std::size_t feature, const std::string& name, Mismatch mismatch,
                            std::optional<std::uint64_t> rows) {
  Column& own = column(feature);
  own.add_name(name);
  own.rows += rows.value_or(0);
  own.rows_are_counted &= rows.has_value();
  own.has_models_type |= mismatch == Mismatch::kNew;
  own.has_other_type |= mismatch == Mismatch::kOtherType;
  if (mismatch == Mismatch::kAmbiguous) own.ambiguous = name;
}

void UnknownCategories::add(const UnknownCategories& other) {
  for (std::size_t feature = 0; feature < other.columns_.size(); ++feature) {
    const Column& theirs = other.columns_[feature];
    Column& own = column(feature);
    for (const std::string& name : theirs.names) own.add_name(name);
    own.rows += theirs.rows;
    own.rows_are_counted &= theirs.rows_are_counted;
    own.has_models_type |= theirs.has_models_type;
    own.has_other_type |= theirs.has_other_type;
    if (!own.ambiguous) own.ambiguous = theirs.ambiguous;
  }
}

void UnknownCategories::check_types(const Schema& model, std::string_view data) const {
  for (std::size_t feature = 0; feature < columns_.size(); ++feature) {
    const Column& own = columns_[feature];
    if (own.ambiguous) {
      refuse(
          "in {}, the column {} has the value {}, which could be any of several of the model's "
          "categories: {}\n  next: give the column as text, spelt as in training",
          data, quote(model.name_of(feature)), *own.ambiguous,
          quote_list(model.info[feature].categories.names));
    }
    if (!own.has_other_type || own.has_models_type) continue;
    refuse(
        "in {}, the column {} has another type than in the model: its values are {}, but the "
        "model's categories are {}\n  next: give it the type that it had in training, with the "
        "categories themselves and not their codes",
        data, quote(model.name_of(feature)), quote_list(own.names),
        quote_list(model.info[feature].categories.names));
  }
}

std::string UnknownCategories::warning(const Schema& model, std::string_view data) const {
  std::vector<std::string> lines;
  std::size_t affected = 0;
  for (std::size_t feature = 0; feature < columns_.size(); ++feature) {
    const Column& own = columns_[feature];
    if (own.names.empty() || ++affected > kMostColumnsShown) continue;
    const std::size_t count = std::min(own.names.size(), kMostNames);
    lines.push_back(fmt::format(
        "the column {} has {}{}{}: {}", quote(model.name_of(feature)),
        own.names.size() > kMostNames ? "more than " : "", count_of(count, "new value"),
        own.rows_are_counted ? " in " + count_of(own.rows, "row") : "", quote_list(own.names)));
  }
  if (lines.empty()) return {};
  if (affected > lines.size())
    lines.push_back("and " + count_of(affected - lines.size(), "more column"));
  return fmt::format(
      "warning: {} has categories that the model does not know, which count as missing\n  {}", data,
      fmt::join(lines, "\n  "));
}

}  // namespace treering
