#include "cpu/cpu_device.h"

#include <algorithm>
#include <atomic>

#include "cpu/binned_set.h"
#include "cpu/histograms.h"
#include "cpu/partition.h"
#include "cpu/split_search.h"
#include "learn/objectives/queries.h"
#include "learn/timeline.h"
#include "learn/tree/exchange.h"
#include "serve/host/predictor.h"

namespace treering {
namespace {

constexpr std::size_t kCachedSlots = 16'384;
constexpr std::size_t kTilesPerTask = 4;
constexpr std::size_t kPredictionsPerTile = 8192;
// Binning a validation set costs about as much as reading its raw values for this many trees.
constexpr std::size_t kTreesBeforeBinning = 4;

// Returns the largest |gradient| and |hessian|, which are infinite if any value is not finite.
GradientPair largest_magnitudes(std::span<const GradientPair> pairs) {
  std::int32_t gradient = 0;
  std::int32_t hessian = 0;
  for (const GradientPair pair : pairs) {
    gradient = larger(gradient, magnitude_bits(pair.gradient));
    hessian = larger(hessian, magnitude_bits(pair.hessian));
  }
  return {from_magnitude_bits(gradient), from_magnitude_bits(hessian)};
}

class CpuDevice final : public Device, public OrderedOnHost {
 public:
  CpuDevice(const DeviceSetup& setup, ThreadPool& pool, const Kernels& kernels,
            std::shared_ptr<const BinPages> bins, MemoryPlan plan, OnPaging on_paging)
      : OrderedOnHost(setup.data.sets, setup.outputs, setup.params, pool),
        setup_(setup),
        pool_(pool),
        kernels_(kernels),
        bins_(std::move(bins)),
        rows_(bins_->rows()),
        plan_(std::move(plan)),
        on_paging_(std::move(on_paging)),
        page_(setup.layout),
        partition_(*bins_, setup.layout, kernels_, pool),
        builder_(*bins_, setup.layout, partition_, kernels_, pool),
        tile_rows_(std::clamp<std::size_t>(kPredictionsPerTile / setup.outputs, 16, kTileRows)),
        predictions_(pool.size(), Buffer<float>(tile_rows_ * setup.outputs, 0)),
        predictors_(pool.size(), Predictor(setup.data.schema.features)),
        binned_sets_(setup.data.sets.size()),
        gradients_(rows_ * setup.outputs) {
    for (const Dataset& set : setup.data.sets) margins_.emplace_back(set.rows() * setup.outputs);
    for (std::uint32_t i = 0; i < setup.layout.columns.size(); ++i) {
      if (setup.layout.columns[i].categorical) categorical_.push_back(i);
    }
    report_paging(bins_->resident_bytes(), bins_->stored_bytes());
  }

  ScoredSets& scored_sets() override { return *this; }

  std::vector<HostBins> training_bins() override { return BinPages::views(bins_); }

  std::uint64_t most_rows() override { return plan_.most_rows; }

  void reset_margins(std::span<const float> base_margins) override {
    for (std::size_t set = 0; set < margins_.size(); ++set) {
      const Scores<float> scores = margins(set);
      for (std::size_t k = 0; k < scores.outputs; ++k)
        std::fill_n(scores.output(k), scores.rows, base_margins[k]);
      std::ranges::copy(setup_.data.sets[set].base_margins, scores.data);
    }
  }

  std::vector<GradientPair> compute_gradients(const GradientInputs& inputs, Group& group) override {
    // A margin and a label are read, and a pair is written.
    count_bytes(Phase::kGradients, bytes_for_rows(16 * setup_.outputs));
    std::vector<GradientPair> overall =
        is_ranking(setup_.params.objective) ? query_gradients(inputs) : row_gradients(inputs);
    group.allreduce(overall, max_of<float>());
    return overall;
  }

  SharedValues training_margins() override {
    return std::vector(margins_[0].begin(), margins_[0].end());
  }

  std::vector<GradientPair> take_gradients(const CustomGradients& given) override {
    std::ranges::transform(
        given.gradients, given.hessians, gradients_.begin(),
        [](float gradient, float hessian) { return GradientPair{gradient, hessian}; });
    std::vector<GradientPair> largest(setup_.outputs);
    for (std::size_t k = 0; k < largest.size(); ++k)
      largest[k] = largest_magnitudes(std::span(gradients_).subspan(k * rows_, rows_));
    return largest;
  }

  std::vector<GradientSum> sum_gradients(const RowSample& sample,
                                         std::span<const GradientScale> scales,
                                         Group& group) override {
    count_bytes(Phase::kGradients, bytes_for_rows(sizeof(GradientPair) * scales.size()));
    partition_.draw_sample(sample, setup_.data.sets[0]);
    scales_.assign(scales.begin(), scales.end());
    partition_.reset();
    std::vector<GradientSum> totals(scales.size());
    for (std::size_t k = 0; k < totals.size(); ++k) totals[k] = builder_.sum_root(gradients_of(k));
    group.allreduce(totals, sum_of<std::int64_t>());
    return totals;
  }

  void start_tree(std::uint32_t output, std::span<const std::uint8_t> columns) override {
    output_ = output;
    tree_columns_ = columns;
    partition_.reset();
  }

  std::vector<Split> find_splits(std::span<const HistogramTask> batch, const SplitRule& rule,
                                 Group& group) override {
    const BinLayout& layout = setup_.layout;
    std::vector<std::uint32_t> nodes;
    std::vector<GradientSum*> built;
    for (const HistogramTask& task : batch) {
      const std::size_t index = task.built.histogram;
      while (histograms_.size() <= index) histograms_.emplace_back(layout.slots);
      nodes.push_back(task.built.node);
      built.push_back(histograms_[index].data());
      count_bytes(Phase::kSearch, (task.derived ? 3.0 : 1.0) * layout.slots * sizeof(GradientSum) /
                                      static_cast<double>(group.size()));
    }
    const HistogramBuilder::Batch work{nodes, built, gradients_of(output_), tree_columns_,
                                       group.size() > 1};
    SplitSearch search({layout, rule, kernels_, setup_.directions, categorical_, histograms_},
                       batch, pool_);
    if (group.size() > 1)
      return find_together(work, search, max_listed_categories(layout, rule), group);

    // Search each part as soon as it is built, unless the sparse part exceeds one thread's cache.
    std::atomic<bool> sparse_left = false;
    build(work, Phase::kSearch, [&](std::size_t node, Range columns, std::size_t thread) {
      if (columns.begin < layout.dense_columns || layout.slots_of(columns).size() <= kCachedSlots)
        return search.search(node, columns, thread);
      sparse_left = true;
    });
    if (sparse_left)
      timed(Phase::kSearch,
            [&] { search.search_all({layout.dense_columns, layout.columns.size()}); });
    return search.best();
  }

  void split_rows(const Tree& tree, std::span<const std::uint32_t> nodes) override {
    // A row's number is read and written, and its bin is read.
    count_bytes(Phase::kPartitioning, 9 * static_cast<double>(partition_.split(tree, nodes)));
  }

  void finish_tree(const Tree& tree) override {
    count_bytes(Phase::kMargins, bytes_for_rows(12));
    if (partition_.has_noted_splits()) {
      bins_->for_each(page_, pool_, [this](std::size_t page, const BinnedMatrix& matrix) {
        partition_.catch_up(page, matrix);
      });
    }
    partition_.add_leaves(tree, margins(0).output(tree.output));
    for (std::size_t set = 1; set < margins_.size(); ++set) {
      const Dataset& data = setup_.data.sets[set];
      std::optional<BinnedSet>& binned = binned_sets_[set];
      if (trees_ == kTreesBeforeBinning && BinnedSet::suits(data, setup_.layout, rows_)) {
        const std::uint64_t room = plan_.validation_bytes;
        binned.emplace(data, setup_.layout, pool_, plan_.validation_bytes, plan_.paging.folder);
        report_paging(room - plan_.validation_bytes, binned->stored_bytes());
      }
      if (binned) {
        binned->add_tree(tree, margins(set).output(tree.output), pool_);
        continue;
      }
      pool_.run_ranges(data.rows(), kTileRows, [&](Range range, std::size_t thread) {
        data.for_each_run(range, [&](const Rows& rows, std::size_t first,
                                     std::uint64_t /*global*/) {
          predictors_[thread].add_trees({&tree, 1}, rows, margins(set).slice(first, rows.count));
        });
      });
    }
    ++trees_;
  }

  std::vector<ExactSum> sum_losses(std::size_t set, RowMetric metric) override {
    std::vector<ExactSum> totals(metric.sums(setup_.outputs));
    std::vector by_thread(pool_.size(), totals);
    for_each_tile(set, [&](const RowTile& tile, std::size_t /*first*/, std::size_t thread) {
      kernels_.add_losses(tile, metric, by_thread[thread].data());
    });
    for (const std::vector<ExactSum>& sums : by_thread) {
      for (std::size_t k = 0; k < totals.size(); ++k) totals[k] += sums[k];
    }
    return totals;
  }

  std::vector<float> predictions(std::size_t set, LinkFunction link) override {
    std::vector<float> values(margins_[set].size());
    const Scores<float> all = margins(set);
    const Scores<float> out{values.data(), all.rows, all.outputs, all.stride};
    for_each_tile(set, [&](const RowTile& tile, std::size_t first, std::size_t /*thread*/) {
      transform(link, tile.margins, out.slice(first, tile.margins.rows));
    });
    return values;
  }

 private:
  // Both functions compute the gradients, and return this worker's largest magnitudes.
  std::vector<GradientPair> row_gradients(const GradientInputs& inputs) {
    const Scores<GradientPair> out{gradients_.data(), rows_, setup_.outputs, rows_};
    std::vector largest(pool_.size(), std::vector<GradientPair>(setup_.outputs));
    for_each_tile(0, [&](RowTile tile, std::size_t first, std::size_t thread) {
      tile.loss.spreads = inputs.spreads.data();
      kernels_.gradients(tile, out.slice(first, tile.margins.rows), largest[thread].data());
    });
    std::vector<GradientPair> overall(setup_.outputs);
    for (const auto& of_thread : largest) {
      for (std::size_t k = 0; k < overall.size(); ++k) {
        overall[k] = {larger(overall[k].gradient, of_thread[k].gradient),
                      larger(overall[k].hessian, of_thread[k].hessian)};
      }
    }
    return overall;
  }

  std::vector<GradientPair> query_gradients(const GradientInputs& inputs) {
    ranking_gradients(setup_.params, setup_.data.sets[0], margins_[0], inputs.query_scale,
                      inputs.pairs, pool_, gradients_);
    return {largest_magnitudes(gradients_)};
  }

  void report_paging(std::uint64_t resident, std::uint64_t stored) const {
    if (stored > 0 && on_paging_) on_paging_(resident, stored);
  }

  // One pass over the bins, which also makes the splits that have waited for it.
  double build_pages(const HistogramBuilder::Batch& work,
                     const HistogramBuilder::OnBuilt& on_built) {
    double bytes = 0;
    bins_->for_each(page_, pool_, [&](std::size_t page, const BinnedMatrix& matrix) {
      partition_.catch_up(page, matrix);
      bytes += builder_.build(work, page, matrix, on_built);
    });
    return bytes;
  }

  void count_bytes(Phase phase, double bytes) const {
    if (setup_.timeline != nullptr) setup_.timeline->add(phase, 0, bytes);
  }

  template <class Work>
  void timed(Phase part, Work work) {
    const Clock::time_point start = Clock::now();
    work();
    if (setup_.timeline != nullptr) setup_.timeline->add(part, seconds_between(start), 0);
  }

  // Builds the histograms. The threads' mean time in `on_built` is recorded as `part`.
  void build(const HistogramBuilder::Batch& work, Phase part,
             const HistogramBuilder::OnBuilt& on_built) {
    if (setup_.timeline == nullptr) {
      build_pages(work, on_built);
      return;
    }
    std::atomic<double> seconds = 0;
    count_bytes(Phase::kHistograms,
                build_pages(work, [&](std::size_t node, Range columns, std::size_t thread) {
                  const Clock::time_point start = Clock::now();
                  on_built(node, columns, thread);
                  seconds += seconds_between(start);
                }));
    setup_.timeline->add(part, seconds / static_cast<double>(pool_.size()), 0);
  }

  std::vector<Split> find_together(const HistogramBuilder::Batch& work, SplitSearch& search,
                                   std::size_t max_categories, Group& group) {
    const BinLayout& layout = setup_.layout;
    HistogramExchange exchange(group, layout, work.histograms);
    build(work, Phase::kExchange, [&](std::size_t node, Range columns, std::size_t /*thread*/) {
      exchange.built(node, layout.slots_of(columns));
    });
    timed(Phase::kExchange, [&] { exchange.finish(); });
    timed(Phase::kSearch, [&] { search.search_all(exchange.own_columns()); });
    std::vector<Split> splits = search.best();
    timed(Phase::kExchange, [&] { keep_best_splits(group, splits, max_categories); });
    return splits;
  }

  double bytes_for_rows(std::size_t each) const { return static_cast<double>(rows_ * each); }

  Scores<float> margins(std::size_t set) {
    const std::size_t rows = setup_.data.sets[set].rows();
    return {margins_[set].data(), rows, setup_.outputs, rows};
  }

  HistogramBuilder::Gradients gradients_of(std::size_t output) const {
    return {gradients_.data() + output * rows_, scales_[output]};
  }

  // Calls `visit(tile, first_row, thread)`.
  template <class Visit>
  void for_each_tile(std::size_t set, Visit visit) {
    const Dataset& data = setup_.data.sets[set];
    pool_.run_ranges(data.rows(), kTilesPerTask * tile_rows_, [&](Range range, std::size_t thread) {
      for (std::size_t first = range.begin; first < range.end; first += tile_rows_) {
        const std::size_t rows = std::min(tile_rows_, range.end - first);
        visit(RowTile{setup_.params.loss(),
                      margins(set).slice(first, rows).view(),
                      {{&data.labels[first], rows, data.targets, data.rows()},
                       data.weights.empty() ? ones_.data() : &data.weights[first]},
                      {predictions_[thread].data(), rows, setup_.outputs, tile_rows_}},
              first, thread);
      }
    });
  }

  const DeviceSetup setup_;
  ThreadPool& pool_;
  const Kernels kernels_;
  std::shared_ptr<const BinPages> bins_;
  const std::size_t rows_;
  MemoryPlan plan_;  // its `validation_bytes` are those still unused
  OnPaging on_paging_;
  BinnedMatrix page_;  // the latest that was read from disk
  RowPartition partition_;
  HistogramBuilder builder_;

  const std::size_t tile_rows_;
  const std::vector<float> ones_ = std::vector<float>(kTileRows, 1);
  std::vector<Buffer<float>> predictions_;  // by thread
  std::vector<Predictor> predictors_;       // by thread
  std::vector<std::optional<BinnedSet>> binned_sets_;
  std::size_t trees_ = 0;  // how many trees have been finished

  std::vector<Buffer<float>> margins_;  // by set
  Buffer<GradientPair> gradients_;
  std::vector<GradientScale> scales_;
  std::uint32_t output_ = 0;
  std::span<const std::uint8_t> tree_columns_;
  std::vector<std::uint32_t> categorical_;  // the categorical columns
  std::vector<Buffer<GradientSum>> histograms_;
};

}  // namespace

std::unique_ptr<Device> make_cpu_device(const DeviceSetup& setup, ThreadPool& pool,
                                        const Kernels& kernels,
                                        std::shared_ptr<const BinPages> bins,
                                        const MemoryPlan& plan, OnPaging on_paging) {
  return std::make_unique<CpuDevice>(setup, pool, kernels, std::move(bins), plan,
                                     std::move(on_paging));
}

}  // namespace treering
