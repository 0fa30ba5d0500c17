#include "formats/cells/category_index.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "base/rows.h"
#include "formats/cells/cells.h"
#include "formats/cells/missing_words.h"

namespace treering {
namespace {

// pandas widens float32 categories when it writes them, so that 0.1 becomes 0.10000000149011612.
CategoryValue value_to_match(std::string_view name) {
  CategoryValue value = category_value(name);
  if (value.kind != CategoryValue::kNumber || value.number == std::trunc(value.number))
    return value;
  if (const float single = narrow(value.number); single == value.number)
    value.number = to_number(fmt::format("{}", single)).value();
  return value;
}

}  // namespace

CategoryIndex::CategoryIndex(std::span<const std::string> names, bool integers)
    : names_(names), integers_(integers) {
  by_name_.reserve(names.size());
  for (std::size_t code = 0; code < names.size(); ++code)
    by_name_.emplace(names[code], static_cast<float>(code));
}

const CategoryIndex::Values& CategoryIndex::values() const {
  std::call_once(indexed_, [this] {
    const auto add = [](Codes& codes, const CategoryValue& value, std::size_t code) {
      const auto [place, is_first] = codes.emplace(value, static_cast<float>(code));
      if (!is_first) place->second = kMissing;
    };
    // Integers would have been stored as such, and other values are printed plainly.
    bool text =
        std::ranges::all_of(names_, [](const auto& name) { return to_integer(name).has_value(); });
    for (std::size_t code = 0; code < names_.size(); ++code) {
      const CategoryValue value = value_to_match(names_[code]);
      const bool plain = is_plainly_spelt(names_[code]);
      add(values_.all, value, code);
      if (plain) add(values_.plainly_spelt, value, code);
      text = text || !plain || value.kind == CategoryValue::kWord;
    }
    values_.may_be_text = text && !integers_;
  });
  return values_;
}

float CategoryIndex::code_of(std::string_view name, CategoryType type) const {
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
  name = without_padding(name);
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
  if (const auto integer = to_integer(name)) {
    if (const auto found = by_name_.find(std::to_string(*integer)); found != by_name_.end())
      return found->second;
  }
  const CategoryValue value = value_to_match(name);
  const auto find_in = [&](const Codes& codes) {
    const auto found = codes.find(value);
    return found == codes.end() ? kMissing : found->second;
  };
  if (type != CategoryType::kText || integers_) return find_in(values().all);
  // As strings, "01" and "1" are different categories, and so are "1.10" and "1.1".
  if (is_plainly_spelt(name)) return find_in(values().plainly_spelt);
  const float code = find_in(values().all);
  const bool same =
      !std::isnan(code) && without_padding(names_[static_cast<std::size_t>(code)]) == name;
  return same ? code : kMissing;
}

std::vector<float> CategoryIndex::codes_of(std::span<const std::string> names,
                                           CategoryType type) const {
  std::vector<float> codes;
  codes.reserve(names.size());
  for (const std::string& name : names) codes.push_back(code_of(name, type));
  return codes;
}

Mismatch CategoryIndex::mismatch(std::string_view name, CategoryType type) const {
  if (reads_as_missing(name)) return Mismatch::kGap;
  const CategoryValue value = value_to_match(name);
  const Codes& codes = values().all;
  if (type == CategoryType::kValues && codes.contains(value)) return Mismatch::kAmbiguous;
  const auto first_of_kind = codes.lower_bound({value.kind, -HUGE_VAL});
  if (first_of_kind != codes.end() && first_of_kind->first.kind == value.kind)
    return Mismatch::kNew;
  const bool is_text = type == CategoryType::kText || value.kind == CategoryValue::kWord;
  return is_text && values().may_be_text ? Mismatch::kNew : Mismatch::kOtherType;
}

bool padding_matters(std::span<const std::string> names) {
  const auto is_padded = [](const std::string& name) { return without_padding(name) != name; };
  if (std::ranges::none_of(names, is_padded)) return false;
  std::unordered_set<std::string_view> seen = {""};
  return std::ranges::any_of(names, [&](const std::string& name) {
    return !name.empty() && !seen.insert(without_padding(name)).second;
  });
}

}  // namespace treering
