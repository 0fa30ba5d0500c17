#include "cpu/memory_plan.h"

#include <algorithm>
#include <numeric>

#include "base/memory.h"
#include "binning/entries.h"
#include "cpu/binned_set.h"

namespace treering {
namespace {

constexpr std::uint64_t kMebibyte = 1U << 20;
// A page is partitioned and summed while it is still in L3, and has work for every thread.
constexpr std::uint64_t kUsualPageBytes = 16 * kMebibyte;
constexpr std::uint64_t kPageBytesPerThread = 2 * kMebibyte;
constexpr std::uint64_t kSmallestPageBytes = kMebibyte;
// Binning a page takes its column-major and its row-major copy, and the allocator wastes some.
constexpr std::uint64_t kPagesOfWork = 3;
constexpr std::size_t kRowsPerGranule = 256;  // pages are made of whole granules
// Bins that just fit are paged anyway if they leave room for fewer histograms than this.
constexpr std::uint64_t kEnoughHistograms = 64;

// A row's margin and gradients for each output, and its place in a node.
std::uint64_t bytes_of_row(std::size_t outputs) {
  return outputs * (sizeof(float) + sizeof(GradientPair)) + sizeof(std::uint32_t);
}

// Stacks, tiles, buffers for peers, and the model as it grows.
std::uint64_t bytes_of_slack(std::size_t threads) { return (4 + 2 * threads) * kMebibyte; }

// What a round needs for a moment: a custom objective's arrays, or the sorted rows of a metric.
std::uint64_t passing_bytes(const Workload& work) {
  constexpr std::uint64_t kCurveBytes = 64;
  const std::uint64_t scores = work.outputs * sizeof(float);
  const std::vector<Dataset>& sets = work.data.sets;
  std::uint64_t scored_rows = 0;
  for (std::size_t set = work.scores_training_set ? 0 : 1; set < sets.size(); ++set)
    scored_rows = std::max<std::uint64_t>(scored_rows, sets[set].rows());
  std::uint64_t for_metrics = 0;
  for (const MetricSpec& metric : work.params.metrics_or_default()) {
    if (metric.is_area() || metric.is_over_queries())
      for_metrics = std::max(for_metrics, scores + (metric.is_area() ? kCurveBytes : 0));
  }
  return for_metrics * scored_rows +
         (work.params.custom_objective ? 5 * scores * sets[0].rows() : 0);
}

// All that is in memory however the bins are paged, apart from histograms.
std::uint64_t fixed_bytes(const Workload& work, std::size_t threads) {
  constexpr std::uint64_t kBytesPerColumn = 256;  // in panels, masks and searches
  const std::size_t rows = work.data.sets[0].rows();
  std::uint64_t bytes = rows * bytes_of_row(work.outputs) + bytes_of_slack(threads);
  if (work.params.subsample < 1) bytes += rows * sizeof(std::uint32_t);
  for (const Dataset& set : std::span(work.data.sets).subspan(1))
    bytes += set.rows() * work.outputs * sizeof(float);
  // Each block of rows notes where each node's rows lie.
  const std::size_t nodes = histogram_limits(work.params, work.layout, 4096, {}).nodes;
  bytes += (rows >> 15) * nodes * 16;
  return bytes + passing_bytes(work) + work.layout.cuts.size() * sizeof(float) +
         work.layout.columns.size() * kBytesPerColumn +
         BinnedMatrix::working_bytes(work.layout, threads) +
         // Each thread may sum into a histogram of its own, for the largest part.
         threads * sizeof(GradientSum) *
             work.layout.slots_of({work.layout.dense_columns, work.layout.columns.size()}).size();
}

// Returns a quick upper bound on the entries of the sparse columns.
std::uint64_t most_entries(const Dataset& data, const BinLayout& layout, ThreadPool& pool) {
  const std::size_t columns = layout.columns.size() - layout.dense_columns;
  if (columns == 0 || std::ranges::none_of(data.pieces(), &Piece::sparse))
    return data.rows() * columns;
  std::vector<std::uint64_t> counts(pool.size());
  pool.run_ranges(data.rows(), 1U << 14, [&](Range rows, std::size_t thread) {
    data.for_each_run(rows, [&](const Rows& run, std::size_t /*first*/, std::uint64_t /*global*/) {
      counts[thread] +=
          run.sparse() ? run.offsets[run.count] - run.offsets[0] : run.count * columns;
    });
  });
  return std::reduce(counts.begin(), counts.end());
}

// Returns the entries of the sparse columns in each granule.
std::vector<std::uint64_t> count_entries(const Dataset& data, const BinLayout& layout,
                                         ThreadPool& pool) {
  const IndexSet sparse = features_of(layout, {layout.dense_columns, layout.columns.size()});
  std::vector<std::uint64_t> counts(divide_up(data.rows(), kRowsPerGranule));
  pool.run_ranges(data.rows(), 16 * kRowsPerGranule, [&](Range rows, std::size_t /*thread*/) {
    for_each_batch_of_entries(data, rows, sparse, {0, sparse.size()},
                              [&](std::span<const Entry> entries) {
                                for (const Entry& entry : entries)
                                  ++counts[entry.row / kRowsPerGranule];
                              });
  });
  return counts;
}

class Planner {
 public:
  Planner(const Workload& work, const MemoryBudget& budget, ThreadPool& pool)
      : work_(work),
        budget_(budget),
        pool_(pool),
        rows_(work.data.sets[0].rows()),
        fixed_(fixed_bytes(work, pool.size())),
        histogram_(std::max<std::uint64_t>(work.layout.slots, 1) * sizeof(GradientSum)),
        all_histograms_(bytes_within({})),
        earlier_(work.earlier_bins != nullptr ? work.earlier_bins->resident_bytes() : 0) {
    for (const Dataset& set : std::span(work.data.sets).subspan(1)) {
      if (BinnedSet::suits(set, work.layout, rows_))
        validation_ += BinnedSet::bytes_for(set.rows(), work.layout);
    }
    if (validation_ > 0) fixed_ += BinnedSet::working_bytes(work.layout, pool.size());
  }

  MemoryPlan plan() {
    const bool has_whole = work_.earlier_bins != nullptr && work_.earlier_bins->whole() != nullptr;
    const std::uint64_t bins =
        has_whole ? BinnedMatrix::bytes_of_copies(work_.layout, rows_)
                  : whole_bytes(most_entries(work_.data.sets[0], work_.layout, pool_));
    const std::uint64_t all = fixed_ + all_histograms_ + validation_ + bins;
    MemoryPlan plan{.paging = {.folder = budget_.folder()}, .keeps_earlier_bins = has_whole};
    if (!budget_.has_room_for(all)) divide(plan);
    if (budget_.limit()) {
      // A move holds the labels twice, and a taker's bins can be paged.
      const std::uint64_t spare = left_of(budget_.room_for(*budget_.limit()), fixed_) / 2;
      const std::uint64_t each =
          (fixed_ - bytes_of_slack(pool_.size())) / (rows_ + 1) + 2 * bytes_of_row(work_.outputs);
      plan.most_rows = std::min(rows_ + spare / each, kMaxRowsPerWorker);
    }
    return plan;
  }

 private:
  std::uint64_t bytes_within(const HistogramBudget& budget) const {
    return histogram_ * histogram_limits(work_.params, work_.layout, UINT64_MAX, budget).held;
  }

  std::uint64_t whole_bytes(std::uint64_t entries) const {
    return BinnedMatrix::bytes_for(work_.layout, rows_, entries) +
           BinnedMatrix::bytes_of_copies(work_.layout, rows_) +
           BinnedMatrix::bytes_while_filling(work_.layout, rows_);
  }

  std::uint64_t granule_bytes(std::uint64_t entries) const {
    return BinnedMatrix::bytes_for(work_.layout, kRowsPerGranule, entries);
  }

  // Returns a budget whose histograms take at most `bytes`, or else two histograms.
  HistogramBudget histograms_in(std::uint64_t bytes) const {
    if (bytes >= all_histograms_) return {};
    return {.batch_bytes = bytes / 3, .kept_bytes = bytes - bytes / 3};
  }

  void divide(MemoryPlan& plan) {
    entries_ = count_entries(work_.data.sets[0], work_.layout, pool_);
    const std::uint64_t whole = whole_bytes(std::reduce(entries_.begin(), entries_.end()));
    // Each page has a table of the sparse columns, which must not be most of it.
    const std::uint64_t smallest_page = std::max(
        {kSmallestPageBytes, granule_bytes(entries_.empty() ? 0 : std::ranges::max(entries_)),
         32 * (work_.layout.columns.size() - work_.layout.dense_columns)});
    const std::uint64_t least_histograms = bytes_within(histograms_in(0));
    const std::uint64_t least =
        fixed_ + least_histograms + std::min(whole, kPagesOfWork * smallest_page);
    // The bins of an earlier training are in memory already, and are either used or freed. They
    // may have put the process above a lower limit.
    const std::uint64_t excess = left_of(resident_memory(), budget_.limit().value_or(UINT64_MAX));
    const std::uint64_t regained = left_of(earlier_, excess);
    budget_.require(left_of(least, regained), rows_ * bytes_of_row(work_.outputs), rows_);

    const std::uint64_t room = budget_.room_for(UINT64_MAX) + regained;
    const std::uint64_t enough = std::min(all_histograms_, kEnoughHistograms * histogram_);
    const std::uint64_t optional = left_of(room, least);
    const std::uint64_t beside_bins = left_of(room, fixed_ + whole + validation_);
    if (whole <= kPagesOfWork * smallest_page ||
        beside_bins >= std::min(enough, least_histograms + optional / 2)) {
      plan.histograms = histograms_in(beside_bins);
      plan.validation_bytes = left_of(room, fixed_ + whole + bytes_within(plan.histograms));
      return;
    }

    // Every batch is now a pass over the pages, so it pays to split more leaves in each.
    plan.histograms = histograms_in(optional / 2);
    plan.histograms.gains_from_speculation = true;
    // A sixteenth is left for the kernel's cache of the file, which a cgroup counts too.
    const std::uint64_t for_bins =
        left_of(room, fixed_ + bytes_within(plan.histograms) + optional / 16);
    const std::uint64_t page = std::max(
        smallest_page,
        std::min(for_bins / 16, std::max(kUsualPageBytes, kPageBytesPerThread * pool_.size())));
    const std::uint64_t resident = left_of(for_bins, kPagesOfWork * page);
    // A validation set is read once for each tree, and the training set once for each level.
    plan.paging.resident_bytes = std::min(resident, whole);
    plan.validation_bytes = resident - plan.paging.resident_bytes;
    plan.paging.pages = pages_of(page);
    plan.keeps_earlier_bins =
        work_.earlier_bins != nullptr && work_.earlier_bins->whole() == nullptr &&
        earlier_ + work_.earlier_bins->largest_stored_page() <= for_bins &&
        (work_.earlier_bins->stored_bytes() == 0 || 2 * earlier_ + page >= resident);
  }

  std::vector<Range> pages_of(std::uint64_t page_bytes) const {
    std::vector<Range> pages = {{}};
    std::uint64_t bytes = 0;
    for (const std::uint64_t entries : entries_) {
      if (bytes > 0 && bytes + granule_bytes(entries) > page_bytes) {
        pages.push_back({pages.back().end, pages.back().end});
        bytes = 0;
      }
      bytes += granule_bytes(entries);
      pages.back().end = std::min(rows_, pages.back().end + kRowsPerGranule);
    }
    return pages;
  }

  const Workload& work_;
  const MemoryBudget& budget_;
  ThreadPool& pool_;
  const std::uint64_t rows_;
  // These five are in bytes.
  std::uint64_t fixed_;
  const std::uint64_t histogram_;
  const std::uint64_t all_histograms_;  // with memory to spare
  const std::uint64_t earlier_;
  std::uint64_t validation_ = 0;
  std::vector<std::uint64_t> entries_;  // by granule
};

}  // namespace

MemoryPlan plan_memory(const Workload& work, const MemoryBudget& budget, ThreadPool& pool) {
  return Planner(work, budget, pool).plan();
}

// A small set gets to the exact amount within seconds, so it is not refused with this rough one.
void require_room_for_rows(const Dataset& data, const MemoryBudget& budget, std::size_t threads) {
  constexpr std::size_t kManyRows = 1U << 23;
  const std::uint64_t bytes = data.rows() * bytes_of_row(1);
  if (data.rows() >= kManyRows) budget.require(bytes + bytes_of_slack(threads), bytes, data.rows());
}

}  // namespace treering
