#include "binning/bin_finder.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/arithmetic.h"

namespace treering {
namespace {

// The order of the arguments to `larger` maps NaN to bin 0.
std::uint32_t bin_of_category(const Column& column, float value) {
  const float code = smaller(larger(0.0F, value), static_cast<float>(column.bins - 1));
  return static_cast<std::uint32_t>(static_cast<std::int32_t>(code));
}

}  // namespace

std::uint32_t find_bin(const BinLayout& layout, const Column& column, float value) {
  if (column.categorical) return bin_of_category(column, value);
  const float* const cuts = layout.cuts.data() + column.first_cut;
  std::uint32_t bin = 0;
  for (std::uint32_t length = column.bins; length > 1; length -= length / 2)
    bin += length / 2 & (0U - (value >= cuts[bin + length / 2 - 1] ? 1U : 0U));
  return bin;
}

std::uint32_t BinFinder::cell_by_value(float value) const {
  // The order of the arguments to `larger` maps NaN to cell 0.
  const float place = larger(0.0F, (value - lowest_) * cells_per_unit_);
  return static_cast<std::uint32_t>(static_cast<std::int32_t>(smaller(place, kCells - 1.0F)));
}

std::uint32_t BinFinder::cell_by_key(float value) const {
  const std::uint32_t key = larger(order_key(value + 0.0F), lowest_key_);
  return smaller((key - lowest_key_) >> key_shift_, kCells - 1);
}

BinFinder::BinFinder(const BinLayout& layout, const Column& column) : column_(column) {
  if (column.categorical || column.bins < 2) return;
  const std::span<const float> cuts = layout.cuts_of(column).first(column.bins - 1);
  lowest_ = cuts.front();
  lowest_key_ = order_key(lowest_ + 0.0F);
  key_shift_ =
      static_cast<unsigned>(std::bit_width((order_key(cuts.back() + 0.0F) - lowest_key_) / kCells));
  const auto count_by = [&](auto cell_of) {
    std::array<std::uint8_t, kCells> counts{};
    for (const float cut : cuts) ++counts.at((this->*cell_of)(cut));
    return counts;
  };
  std::array counts = count_by(&BinFinder::cell_by_key);
  if (const float span = cuts.back() - lowest_; span > 0x1p-100F && is_finite(span)) {
    cells_per_unit_ = kCells / span;
    const std::array by_value = count_by(&BinFinder::cell_by_value);
    if (std::ranges::max(by_value) <= std::ranges::max(counts)) {
      counts = by_value;
    } else {
      cells_per_unit_ = 0;
    }
  }
  for (std::size_t cell = 1; cell < kCells; ++cell)
    cuts_before_[cell] = static_cast<std::uint8_t>(cuts_before_[cell - 1] + counts[cell - 1]);
  first_step_ = std::bit_floor(std::ranges::max(counts));
  cuts_.assign(cuts.begin(), cuts.end());
  cuts_.resize(cuts.size() + std::size_t{2} * first_step_, std::numeric_limits<float>::infinity());
}

// Each stage is a loop of its own. Loops without a table lookup then vectorise, and no iteration
// depends on the one before.
void BinFinder::find(std::span<const float> values, std::uint8_t* bins) const {
  const std::size_t count = values.size();
  std::array<std::uint32_t, kMostValues> found;
  if (column_.categorical) {
    for (std::size_t i = 0; i < count; ++i) found[i] = bin_of_category(column_, values[i]);
  } else {
    if (cells_per_unit_ > 0) {
      for (std::size_t i = 0; i < count; ++i) found[i] = cell_by_value(values[i]);
    } else {
      for (std::size_t i = 0; i < count; ++i) found[i] = cell_by_key(values[i]);
    }
    for (std::size_t i = 0; i < count; ++i) found[i] = cuts_before_[found[i]];
  }
  for (std::uint32_t step = first_step_; step > 0; step /= 2) {
    const float* const cuts = cuts_.data() + step - 1;
    for (std::size_t i = 0; i < count; ++i)
      found[i] += step & (0U - (values[i] >= cuts[found[i]] ? 1U : 0U));
  }
  const std::uint32_t missing = column_.codes() - 1;
  const std::uint32_t last = column_.bins - 1;
  for (std::size_t i = 0; i < count; ++i)
    bins[i] = static_cast<std::uint8_t>(is_nan(values[i]) ? missing : smaller(found[i], last));
}

}  // namespace treering
