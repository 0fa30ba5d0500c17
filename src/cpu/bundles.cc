#include "cpu/bundles.h"

#include <algorithm>
#include <iterator>

#include "base/interrupt.h"

namespace treering {
namespace {

// Every node must decode a bundle's histogram, so a bundle has to save this many updates per code.
constexpr std::size_t kRowsPerCode = 64;

// A bundle that grows by one column at a time.
class Bundler {
 public:
  Bundler(const BinLayout& layout, std::span<const std::uint8_t> bins, std::size_t first)
      : layout_(layout),
        bins_(bins),
        rows_(bins.size() / layout.dense_columns),
        columns_{first, first} {}

  // Adds the next column. Returns false, and changes nothing, if there would be too many codes.
  bool grow() {
    constexpr std::uint16_t kUnseen = UINT16_MAX;
    const std::size_t values = layout_.slots_of({columns_.end, columns_.end + 1}).size();
    if (values > kByteCodes / 2) return false;
    if (codes_.empty()) codes_.assign(rows_, 0);
    spare_.resize(rows_);
    std::vector<std::uint16_t> known(std::max<std::size_t>(examples_.size(), 1) * values, kUnseen);
    std::vector<std::size_t> examples;
    const std::uint8_t* const bins = bins_of(columns_.end);
    const std::uint8_t* const before = codes_.data();
    std::uint8_t* const after = spare_.data();
    std::uint16_t* const table = known.data();
    for (std::size_t row = 0, rows = rows_; row < rows; ++row) {
      std::uint16_t& code = table[before[row] * values + bins[row]];
      if (code == kUnseen) {
        if (examples.size() == kByteCodes) return false;
        code = static_cast<std::uint16_t>(examples.size());
        examples.push_back(row);
      }
      after[row] = static_cast<std::uint8_t>(code);
    }
    codes_.swap(spare_);
    examples_ = std::move(examples);
    ++columns_.end;
    return true;
  }

  Range columns() const { return columns_; }

  bool is_worthwhile() const {
    return columns_.size() > 1 && rows_ > 0 &&
           (columns_.size() - 1) * rows_ >= kRowsPerCode * examples_.size();
  }

  Bundle finish() {
    Bundle bundle{columns_, std::move(codes_)};
    bundle.other_slots.resize(examples_.size());
    for (std::size_t column = columns_.begin; column < columns_.end; ++column) {
      const auto slot_of = [&](std::size_t code) {
        return layout_.columns[column].first_slot + bins_of(column)[examples_[code]];
      };
      bundle.usual_slots.push_back(slot_of(0));
      for (std::size_t code = 1; code < examples_.size(); ++code) {
        if (slot_of(code) != slot_of(0)) bundle.other_slots[code].push_back(slot_of(code));
      }
    }
    return bundle;
  }

 private:
  const std::uint8_t* bins_of(std::size_t column) const { return bins_.data() + column * rows_; }

  const BinLayout& layout_;
  std::span<const std::uint8_t> bins_;
  std::size_t rows_;
  Range columns_;
  Buffer<std::uint8_t> codes_;
  Buffer<std::uint8_t> spare_;
  std::vector<std::size_t> examples_;  // for each code, one row that has it
};

}  // namespace

std::uint32_t Bundle::bin_of(std::size_t code, std::size_t column, const BinLayout& layout) const {
  const Range slots = layout.slots_of({column, column + 1});
  const auto other = std::ranges::lower_bound(other_slots[code], slots.begin);
  const bool usual = other == other_slots[code].end() || *other >= slots.end;
  return (usual ? usual_slots[column - columns.begin] : *other) - layout.columns[column].first_slot;
}

std::vector<Bundle> make_bundles(const BinLayout& layout, std::span<std::uint8_t> bins,
                                 bool keeps_bins, ThreadPool& pool) {
  // Each task bundles its own range of columns, so no bundle spans two ranges.
  const auto each = std::clamp<std::size_t>(divide_up(layout.dense_columns, pool.size()), 64, 512);
  std::vector<std::vector<Bundle>> by_task(divide_up(layout.dense_columns, each));
  pool.run_ranges(layout.dense_columns, each, [&](Range range, std::size_t /*thread*/) {
    std::vector<Bundle>& bundles = by_task[range.begin / each];
    for (std::size_t next = range.begin; next < range.end; next = bundles.back().columns.end) {
      Bundler bundler(layout, bins, next);
      while (bundler.columns().end < range.end && bundler.grow()) check_interrupt();
      bundles.push_back(bundler.is_worthwhile() ? bundler.finish() : Bundle{{next, next + 1}});
      if (keeps_bins || bundles.back().is_plain()) continue;
      const std::size_t rows = bins.size() / layout.dense_columns;
      release_pages(&bins[next * rows], bundles.back().columns.size() * rows);
    }
  });
  std::vector<Bundle> all;
  for (std::vector<Bundle>& some : by_task) std::ranges::move(some, std::back_inserter(all));
  return all;
}

}  // namespace treering
