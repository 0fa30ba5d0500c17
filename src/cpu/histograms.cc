#include "cpu/histograms.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstring>
#include <mutex>

namespace treering {
namespace {

// There are more tasks than threads, so that all threads finish at about the same time.
constexpr double kTasksPerThread = 6;
// These costs are in units of one histogram update of a dense column.
constexpr double kGatherCost = 6;
constexpr double kSparseEntryCost = 2;

void clear(std::span<GradientSum> sums) {
  std::memset(static_cast<void*>(sums.data()), 0, sums.size_bytes());
}

// A range of slots that several tasks add to. The sums are integers, so their order is irrelevant.
class Target {
 public:
  // Returns how many tasks have added so far. Each stripe of the slots has its own lock, and
  // threads start at different stripes to avoid contention. Unless `out` has the sums of earlier
  // pages, the first task overwrites it.
  std::size_t add(std::span<const GradientSum> sums, GradientSum* out, bool has_sums,
                  std::size_t thread) {
    std::call_once(made_, [&] { stripes_ = std::vector<Stripe>(kStripes); });
    for (std::size_t turn = 0; turn < kStripes; ++turn) {
      const std::size_t index = (thread + turn) % kStripes;
      const auto [begin, end] = part_of(sums.size(), kStripes, index);
      const std::scoped_lock lock(stripes_[index].mutex);
      if (std::exchange(stripes_[index].written, true) || has_sums) {
        for (std::size_t i = begin; i < end; ++i) out[i] += sums[i];
      } else {
        std::ranges::copy(sums.subspan(begin, end - begin), out + begin);
      }
    }
    return ++added_;
  }

 private:
  static constexpr std::size_t kStripes = 16;

  struct Stripe {
    std::mutex mutex;
    bool written = false;
  };

  std::once_flag made_;  // the stripes are made on first use, since most targets are never shared
  std::vector<Stripe> stripes_;
  std::atomic<std::size_t> added_ = 0;
};

}  // namespace

HistogramBuilder::HistogramBuilder(const BinPages& bins, const BinLayout& layout,
                                   const RowPartition& partition, const Kernels& kernels,
                                   ThreadPool& pool)
    : bins_(bins),
      layout_(layout),
      partition_(partition),
      kernels_(kernels),
      pool_(pool),
      scratch_(pool.size()) {}

void HistogramBuilder::turn_to(std::size_t page, const BinnedMatrix& matrix) {
  matrix_ = &matrix;
  blocks_ = partition_.blocks_of(page);
  origin_ = bins_.rows(page).begin;
  parts_.clear();
  constexpr double kOwnBytes = sizeof(std::uint32_t) + sizeof(GradientPair);
  for (const Panel& panel : matrix.panels()) {
    parts_.push_back({&panel, panel.columns(), layout_.slots_of(panel.columns()),
                      kGatherCost + static_cast<double>(panel.lanes.size()),
                      kOwnBytes + static_cast<double>(panel.stride * sizeof(std::uint64_t))});
  }
  if (const Range sparse{layout_.dense_columns, layout_.columns.size()}; sparse.size() > 0) {
    const SparseRows& rows = matrix.sparse_rows();
    const double entries =
        static_cast<double>(rows.starts.back()) / static_cast<double>(matrix.rows() + 1);
    parts_.push_back(
        {nullptr, sparse, layout_.slots_of(sparse), kGatherCost + kSparseEntryCost * entries,
         kOwnBytes + sizeof(std::uint64_t) + entries * (rows.slots.index() == 0 ? 2 : 4)});
  }
}

std::vector<HistogramBuilder::Task> HistogramBuilder::plan(const Batch& batch) const {
  std::vector<std::size_t> sizes(batch.nodes.size());
  double total = 0;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    for (std::size_t block = blocks_.begin; block < blocks_.end; ++block) {
      sizes[i] += partition_.sampled_rows(block, batch.nodes[i]).size();
    }
    for (const Part& part : parts_) total += part.cost_per_row * static_cast<double>(sizes[i]);
  }
  const double fair =
      pool_.size() == 1 ? total : total / (static_cast<double>(pool_.size()) * kTasksPerThread);
  std::vector<Task> tasks;
  const auto add_tasks = [&](std::size_t node, std::size_t part) {
    // Each further task costs a pass over the slots, which must stay cheap compared with its rows.
    const double limit = std::max(fair, 16 * static_cast<double>(parts_[part].slots.size()));
    const double cost = parts_[part].cost_per_row * static_cast<double>(sizes[node]);
    const double shares = std::max(1.0, std::ceil(cost / limit));
    const auto count = static_cast<std::size_t>(shares);
    for (std::size_t share = 0; share < count; ++share)
      tasks.push_back({node, part, part_of(sizes[node], count, share), count, cost / shares});
  };
  // All workers build in the same order, so a peer's sums arrive about when ours are ready. The two
  // halves of the columns alternate, which keeps the links busy in both directions.
  const std::size_t half = divide_up(parts_.size(), 2);
  for (std::size_t part = 0; part < half; ++part) {
    for (std::size_t node = 0; node < sizes.size(); ++node) {
      add_tasks(node, part);
      if (part + half < parts_.size()) add_tasks(node, part + half);
    }
  }
  if (pool_.size() > 1 && !batch.has_peers) std::ranges::sort(tasks, std::greater{}, &Task::cost);
  return tasks;
}

double HistogramBuilder::build(const Batch& batch, std::size_t page, const BinnedMatrix& matrix,
                               const OnBuilt& on_built) {
  turn_to(page, matrix);
  std::vector<Target> targets(batch.nodes.size() * parts_.size());
  const std::vector<Task> tasks = plan(batch);
  pool_.run(tasks.size(), [&](std::size_t index, std::size_t thread) {
    const Task& task = tasks[index];
    const Part& part = parts_[task.part];
    GradientSum* const out = batch.histograms[task.node] + part.slots.begin;
    Scratch& scratch = scratch_[thread];
    if (task.shares == 1) {
      if (page == 0) clear({out, part.slots.size()});
      add_rows(batch, task, out, scratch);
    } else {
      Buffer<GradientSum>& sums = scratch.shared;
      sums.resize(part.slots.size());
      clear(sums);
      add_rows(batch, task, sums.data(), scratch);
      if (targets[task.node * parts_.size() + task.part].add(sums, out, page > 0, thread) <
          task.shares)
        return;
    }
    if (page + 1 == bins_.size()) on_built(task.node, part.columns, thread);
  });
  double bytes = 0;
  for (const Task& task : tasks)
    bytes += static_cast<double>(task.rows.size()) * parts_[task.part].bytes_per_row;
  return bytes;
}

template <class Visit>
void HistogramBuilder::for_each_tile(const Batch& batch, const Task& task, Visit visit) const {
  const auto take = [&](std::span<const std::uint32_t> rows) {
    visit(HistogramTile{rows, batch.gradients.pairs + origin_, batch.gradients.scale});
  };
  // Short runs of rows from several blocks are joined into one tile.
  std::array<std::uint32_t, kTileRows + kPrefetchRows> tile;
  std::size_t held = 0;
  const auto flush = [&] {
    std::fill_n(&tile[held], kPrefetchRows, 0);
    take(std::span(tile).first(std::exchange(held, 0)));
  };
  std::size_t skip = task.rows.begin;
  for (std::size_t block = blocks_.begin, left = task.rows.size(); left > 0; ++block) {
    std::span<const std::uint32_t> rows = partition_.sampled_rows(block, batch.nodes[task.node]);
    const std::size_t skipped = std::min(skip, rows.size());
    skip -= skipped;
    rows = rows.subspan(skipped, std::min(left, rows.size() - skipped));
    left -= rows.size();
    for (; rows.size() >= kTileRows; rows = rows.subspan(kTileRows)) take(rows.first(kTileRows));
    if (held + rows.size() > kTileRows) flush();
    std::ranges::copy(rows, &tile[held]);
    held += rows.size();
  }
  if (held > 0) flush();
}

void HistogramBuilder::add_rows(const Batch& batch, const Task& task, GradientSum* sums,
                                Scratch& scratch) const {
  const Part& part = parts_[task.part];
  const auto is_wanted = [&](Range columns) {
    return batch.columns.empty() ||
           std::ranges::any_of(batch.columns.subspan(columns.begin, columns.size()),
                               std::identity{});
  };
  if (!is_wanted(part.columns)) return;
  if (part.panel == nullptr) {
    return for_each_tile(batch, task, [&](const HistogramTile& tile) {
      kernels_.add_sparse(tile, matrix_->sparse_rows(), sums);
    });
  }
  const std::vector<Bundle>& bundles = part.panel->lanes;
  scratch.bundles.resize(Panel::kMaxLanes * kByteCodes);
  std::array<GradientSum*, Panel::kMaxLanes> lanes{};
  for (std::size_t i = 0; i < bundles.size(); ++i) {
    if (!is_wanted(bundles[i].columns)) continue;
    lanes[i] = bundles[i].is_plain()
                   ? sums + (layout_.slots_of(bundles[i].columns).begin - part.slots.begin)
                   : &scratch.bundles[i * kByteCodes];
    std::fill_n(lanes[i], bundles[i].other_slots.size(), GradientSum{});
  }
  for_each_tile(batch, task, [&](const HistogramTile& tile) {
    kernels_.add_dense(tile, *part.panel, std::span(lanes).first(bundles.size()));
  });
  for (std::size_t i = 0; i < bundles.size(); ++i) {
    if (lanes[i] != nullptr && !bundles[i].is_plain())
      unbundle(bundles[i], lanes[i], sums, part.slots.begin);
  }
}

// Decodes a bundle's histogram, and adds it to its columns'. A column's usual slot gets the total
// minus what its other slots get.
void HistogramBuilder::unbundle(const Bundle& bundle, const GradientSum* by_code, GradientSum* sums,
                                std::size_t first_slot) const {
  const auto sum_of_column = [&](std::size_t i) {
    const Range slots = layout_.slots_of({bundle.columns.begin + i, bundle.columns.begin + i + 1});
    GradientSum sum;
    for (std::size_t slot = slots.begin; slot < slots.end; ++slot) sum += sums[slot - first_slot];
    return sum;
  };
  std::vector<GradientSum> earlier;  // by column: the sums of the pages before this one
  for (std::size_t i = 0; origin_ > 0 && i < bundle.columns.size(); ++i)
    earlier.push_back(sum_of_column(i));
  GradientSum total;
  for (std::size_t code = 0; code < bundle.other_slots.size(); ++code) {
    const GradientSum sum = by_code[code];
    if (sum == GradientSum{}) continue;
    total += sum;
    for (const std::uint32_t slot : bundle.other_slots[code]) sums[slot - first_slot] += sum;
  }
  for (std::size_t i = 0; i < bundle.columns.size(); ++i) {
    GradientSum rest = total - sum_of_column(i);
    if (!earlier.empty()) rest += earlier[i];
    sums[bundle.usual_slots[i] - first_slot] += rest;
  }
}

GradientSum HistogramBuilder::sum_root(const Gradients& gradients) const {
  std::vector<GradientSum> sums(partition_.blocks());
  pool_.run(sums.size(), [&](std::size_t block, std::size_t /*thread*/) {
    const std::span<const std::uint32_t> rows = partition_.sampled_rows(block, 0);
    for (std::size_t first = 0; first < rows.size(); first += kTileRows) {
      sums[block] +=
          kernels_.sum_gradients({rows.subspan(first, std::min(kTileRows, rows.size() - first)),
                                  gradients.pairs + partition_.origin(block), gradients.scale});
    }
  });
  GradientSum total;
  for (const GradientSum& sum : sums) total += sum;
  return total;
}

}  // namespace treering
