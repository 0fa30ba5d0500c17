#include "formats/cells/large_numbers.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <map>
#include <utility>

#include "base/text.h"

namespace treering {
namespace {

// A full table takes no more numbers, but later ones are still compared with those that it has.
constexpr std::size_t kMostInFeature = 1U << 16;
constexpr std::size_t kMostInAll = 1U << 20;
constexpr std::size_t kMostInSample = 1U << 12;

std::uint32_t key_of(std::int64_t value) {
  return std::bit_cast<std::uint32_t>(static_cast<float>(static_cast<double>(value)));
}

}  // namespace

// The slot that holds a number with the same float32, or else a free one.
std::int64_t& LargeNumbers::Table::slot_for(std::int64_t value) {
  constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const std::uint32_t key = key_of(value);
  for (std::size_t place = key * kGoldenRatio >> 32;; ++place) {
    std::int64_t& slot = slots[place & (slots.size() - 1)];
    if (slot == value || slot == 0 || key_of(slot) == key) return slot;
  }
}

void LargeNumbers::Table::grow() {
  const std::size_t size = std::max<std::size_t>(4 * slots.size(), 4);
  for (const std::int64_t value : std::exchange(slots, std::vector<std::int64_t>(size))) {
    if (value != 0) slot_for(value) = value;
  }
}

void LargeNumbers::add(LargeNumber number) {
  if (is_settled(number.feature)) return;
  if (count_ >= kMostInAll && !tables_.contains(number.feature)) return;
  Table& table = tables_[number.feature];
  if (2 * table.count >= table.slots.size()) table.grow();
  std::int64_t& slot = table.slot_for(number.value);
  if (slot == number.value) return;
  if (slot != 0) {
    collisions_.push_back({number.feature, std::min(slot, number.value)});
    collisions_.push_back({number.feature, std::max(slot, number.value)});
    settle(number.feature);
  } else if (table.count < kMostInFeature && count_ < kMostInAll) {
    slot = number.value;
    ++table.count;
    ++count_;
  }
}

void LargeNumbers::add(std::span<const LargeNumber> numbers) {
  for (const LargeNumber number : numbers) add(number);
}

void LargeNumbers::add(std::uint32_t feature, double value, std::string_view text) {
  if (is_settled(feature) || !(std::abs(value) < 0x1p63)) return;
  auto whole = static_cast<std::int64_t>(value);
  if (static_cast<double>(whole) != value) return;
  if (std::abs(value) >= 0x1p53) {
    std::int64_t exact = 0;
    std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), exact);
    if (static_cast<double>(exact) == value) whole = exact;
  }
  add({feature, whole});
}

void LargeNumbers::settle(std::uint32_t feature) {
  if (feature >= settled_.size()) settled_.resize(feature + std::size_t{1});
  settled_[feature] = true;
  count_ -= tables_.extract(feature).mapped().count;
}

std::vector<LargeNumber> LargeNumbers::sample() const {
  std::vector<LargeNumber> sample = collisions_;
  sample.resize(std::min(sample.size(), kMostInSample));
  for (const auto& [feature, table] : tables_) {
    const std::size_t end = sample.size() + kMostInSample / tables_.size();
    for (const std::int64_t value : table.slots) {
      if (value != 0 && sample.size() < end) sample.push_back({feature, value});
    }
  }
  return sample;
}

std::string LargeNumbers::warning(const Schema& schema) const {
  std::map<std::uint32_t, std::size_t> pairs;
  for (std::size_t i = 0; i < collisions_.size(); i += 2) {
    const std::uint32_t feature = collisions_[i].feature;
    if (feature < schema.features && !schema.categorical(feature)) pairs.emplace(feature, i);
  }
  if (pairs.empty()) return "";
  std::vector<std::string> names;
  names.reserve(pairs.size());
  for (const auto& [feature, unused] : pairs) names.push_back(schema.name_of(feature));
  const std::size_t first = pairs.begin()->second;
  return fmt::format(
      "warning: in the column{} {}, different whole numbers above 2^24 become the same float32, "
      "such as {} and {}, so trees cannot tell them apart\n  next: if the difference matters, "
      "subtract an offset from the column, or make it categorical",
      names.size() == 1 ? "" : "s", quote_list(names), collisions_[first].value,
      collisions_[first + 1].value);
}

LargeNumbers SharedLargeNumbers::start() const {
  const std::scoped_lock lock(mutex_);
  LargeNumbers empty;
  empty.settled_ = all_.settled_;
  return empty;
}

void SharedLargeNumbers::merge(const LargeNumbers& found) {
  const std::scoped_lock lock(mutex_);
  all_.add(found.collisions_);
  for (const auto& [feature, table] : found.tables_) {
    for (const std::int64_t value : table.slots) {
      if (value != 0) all_.add({feature, value});
    }
  }
}

std::vector<LargeNumber> SharedLargeNumbers::sample() const {
  const std::scoped_lock lock(mutex_);
  return all_.sample();
}

}  // namespace treering
