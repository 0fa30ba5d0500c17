#include "cpu/histograms.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>

namespace treering {
namespace {

// More tasks than threads, so that all finish at about the same time.
constexpr double kTasksPerThread = 6;
// In units of one update of a dense column.
constexpr double kGatherCost = 6;
constexpr double kSparseEntryCost = 2;

}  // namespace

HistogramBuilder::HistogramBuilder(const BinnedMatrix& matrix, const BinLayout& layout,
                                   const RowPartition& partition, const Kernels& kernels,
                                   ThreadPool& pool)
    : matrix_(matrix),
      layout_(layout),
      partition_(partition),
      kernels_(kernels),
      pool_(pool),
      scratch_(pool.size()) {
  for (const Panel& panel : matrix.panels()) {
    parts_.push_back({&panel, layout.slots_of(panel.columns),
                      kGatherCost + static_cast<double>(panel.columns.size())});
  }
  if (layout.dense_columns < layout.columns.size()) {
    const double entries =
        static_cast<double>(matrix.row_slots().size()) / static_cast<double>(matrix.rows() + 1);
    parts_.push_back({nullptr, layout.slots_of({layout.dense_columns, layout.columns.size()}),
                      kGatherCost + kSparseEntryCost * entries});
  }
}

std::vector<HistogramBuilder::Task> HistogramBuilder::plan(
    std::span<const std::uint32_t> nodes) const {
  std::vector<std::size_t> sizes(nodes.size());
  double total = 0;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (std::size_t block = 0; block < partition_.blocks(); ++block) {
      sizes[i] += partition_.sampled_rows(block, nodes[i]).size();
    }
    for (const Part& part : parts_) total += part.cost_per_row * static_cast<double>(sizes[i]);
  }
  const double fair =
      pool_.size() == 1 ? total : total / (static_cast<double>(pool_.size()) * kTasksPerThread);
  std::vector<Task> tasks;
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    // Sharing costs a pass over the slots, which must stay small beside the rows.
    const double limit = std::max(fair, 16 * static_cast<double>(parts_[part].slots.size()));
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      const double cost = parts_[part].cost_per_row * static_cast<double>(sizes[i]);
      const double shares = std::max(1.0, std::ceil(cost / limit));
      const auto count = static_cast<std::size_t>(shares);
      for (std::size_t share = 0; share < count; ++share) {
        tasks.push_back({i, part, part_of(sizes[i], count, share), count > 1, cost / shares});
      }
    }
  }
  if (pool_.size() > 1) std::ranges::sort(tasks, std::greater{}, &Task::cost);
  return tasks;
}

void HistogramBuilder::build(std::span<const std::uint32_t> nodes,
                             std::span<GradientSum* const> histograms, const Gradients& gradients) {
  struct Target {
    std::mutex mutex;
    bool written = false;
  };
  std::vector<Target> targets(nodes.size() * parts_.size());
  const std::vector<Task> tasks = plan(nodes);
  pool_.run(tasks.size(), [&](std::size_t index, std::size_t thread) {
    const Task& task = tasks[index];
    const Range slots = parts_[task.part].slots;
    GradientSum* const out = histograms[task.node] + slots.begin;
    if (!task.shared) return add_rows(nodes[task.node], task, gradients, out);

    Buffer<GradientSum>& sums = scratch_[thread];
    sums.resize(slots.size());
    add_rows(nodes[task.node], task, gradients, sums.data());
    // These are integers, so it does not matter who comes first.
    Target& target = targets[task.node * parts_.size() + task.part];
    const std::scoped_lock lock(target.mutex);
    if (std::exchange(target.written, true)) {
      for (std::size_t i = 0; i < sums.size(); ++i) out[i] += sums[i];
    } else {
      std::ranges::copy(sums, out);
    }
  });
}

void HistogramBuilder::add_rows(std::uint32_t node, const Task& task, const Gradients& gradients,
                                GradientSum* sums) const {
  const Part& part = parts_[task.part];
  std::fill_n(sums, part.slots.size(), GradientSum{});
  std::array<std::uint32_t, kTileRows + kPrefetchRows> tile;
  std::size_t held = 0;
  const auto flush = [&] {
    std::fill_n(&tile[held], kPrefetchRows, 0);
    const HistogramTile rows{std::span(tile).first(std::exchange(held, 0)), gradients.pairs,
                             gradients.scale};
    if (part.panel == nullptr) return kernels_.add_sparse(rows, matrix_, part.slots.begin, sums);
    const Range columns = part.panel->columns;
    kernels_.add_dense(rows, *part.panel,
                       std::span(layout_.columns).subspan(columns.begin, columns.size()), sums);
  };
  std::size_t skip = task.rows.begin;
  for (std::size_t block = 0, left = task.rows.size(); left > 0; ++block) {
    std::span<const std::uint32_t> rows = partition_.sampled_rows(block, node);
    const std::size_t skipped = std::min(skip, rows.size());
    skip -= skipped;
    rows = rows.subspan(skipped, std::min(left, rows.size() - skipped));
    left -= rows.size();
    while (!rows.empty()) {
      const std::size_t count = std::min(rows.size(), kTileRows - held);
      std::copy_n(rows.begin(), count, &tile[held]);
      rows = rows.subspan(count);
      held += count;
      if (held == kTileRows) flush();
    }
  }
  if (held > 0) flush();
}

GradientSum HistogramBuilder::sum_root(const Gradients& gradients) const {
  std::vector<GradientSum> sums(partition_.blocks());
  pool_.run(sums.size(), [&](std::size_t block, std::size_t /*thread*/) {
    const std::span<const std::uint32_t> rows = partition_.sampled_rows(block, 0);
    for (std::size_t first = 0; first < rows.size(); first += kTileRows) {
      sums[block] +=
          kernels_.sum_gradients({rows.subspan(first, std::min(kTileRows, rows.size() - first)),
                                  gradients.pairs, gradients.scale});
    }
  });
  GradientSum total;
  for (const GradientSum& sum : sums) total += sum;
  return total;
}

}  // namespace treering
