#include "gpu/cuda/training_rows.h"

#include <algorithm>

namespace treering::gpu {
namespace {

constexpr std::size_t kFirstNodes = 1U << 16;  // larger trees are rare, and make room as they grow

std::uint32_t attribute(cudaDeviceAttr name, int device) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, name, device), "describe the device");
  return static_cast<std::uint32_t>(value);
}

}  // namespace

TrainingRows::TrainingRows(const DeviceSetup& setup, RawShard& raw, const Stream& stream,
                           DeviceMemory& memory, ThreadPool& pool, const Tuning& tuning)
    : stream_(stream),
      memory_(memory),
      loading_(std::make_unique<Loading>(Loading{raw})),
      gradients_{nullptr, raw.rows().size(), setup.outputs, raw.rows().size()},
      lists_{.length = static_cast<std::uint32_t>(raw.rows().size()),
             .sampled = setup.params.subsample < 1},
      node_room_(std::min(kFirstNodes, 2 * setup.histograms.held + 1)) {
  const Range range = raw.rows();
  stream.use();
  plan_bins(setup, range, pool, tuning);
  if (lists_.sampled) plan_sampling(setup.data.sets[0], range);
  memory.plan(histograms_, setup.histograms.batch * layout_.slots);
  memory.plan(gradients_.data, range.size() * setup.outputs);
  memory.plan(largest_, setup.outputs);
  memory.plan(totals_, setup.outputs);
  memory.plan(lists_.data, range.size() * (lists_.sampled ? 3 : 2));
  memory.plan(lists_.ranges, node_room_);
  memory.plan(starts_, node_room_ + 1);
}

void TrainingRows::plan_bins(const DeviceSetup& setup, Range range, ThreadPool& pool,
                             const Tuning& tuning) {
  const BinLayout& layout = setup.layout;
  layout_ = {.column_count = static_cast<std::uint32_t>(layout.columns.size()),
             .slots = layout.slots};
  memory_.plan_copy(layout_.columns, layout.columns);
  memory_.plan_copy(layout_.cuts, layout.cuts);

  Loading& loading = *loading_;
  loading.column_of_feature.assign(setup.data.schema.features, BinLayout::kNoColumn);
  for (std::uint32_t i = 0; i < layout_.column_count; ++i)
    loading.column_of_feature[layout.columns[i].feature] = i;
  memory_.plan_copy(layout_.column_of_feature, loading.column_of_feature);

  bins_ = {.count = lists_.length, .dense_columns = layout.dense_columns};
  memory_.plan(bins_.panels, range.size() * bins_.panel_count() * kPanelColumns);
  const Range sparse = layout.slots_of({layout.dense_columns, layout.columns.size()});
  HistogramShape shape{.panels = bins_.panel_count(),
                       .first_sparse_slot = static_cast<std::uint32_t>(sparse.begin),
                       .sparse_slots = static_cast<std::uint32_t>(sparse.size())};
  for (std::size_t i = 0; i < layout.dense_columns; ++i) {
    shape.slots_in_dense_column =
        std::max(shape.slots_in_dense_column,
                 static_cast<std::uint32_t>(layout.slots_of({i, i + 1}).size()));
  }
  if (shape.sparse_slots > 0) {
    loading.starts = count_entries(
        setup.data.sets[0], range, setup.data.schema.features, pool, [&](std::size_t feature) {
          const std::uint32_t column = loading.column_of_feature[feature];
          return column >= layout.dense_columns && column != BinLayout::kNoColumn;
        });
    memory_.plan_copy(bins_.starts, loading.starts);
    memory_.plan(bins_.slots, loading.starts.back());
    shape.entries_in_row = static_cast<double>(loading.starts.back()) / std::max(bins_.count, 1U);
  }
  const std::size_t shared_bytes = std::min<std::size_t>(
      tuning.shared_bytes, attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, stream_.device));
  plan_ = plan_histograms(shape, attribute(cudaDevAttrMultiProcessorCount, stream_.device),
                          static_cast<std::uint32_t>(shared_bytes));
}

void TrainingRows::plan_sampling(const Dataset& data, Range range) {
  Loading& loading = *loading_;
  std::optional<std::uint64_t> next;
  data.for_each_piece(range, [&](const Piece& piece, Range rows, std::size_t first) {
    const std::uint64_t global = piece.first_row + rows.begin;
    if (std::exchange(next, global + rows.size()) == global) return;
    loading.first_local.push_back(static_cast<std::uint32_t>(first - range.begin));
    loading.first_global.push_back(global);
  });
  places_.runs = static_cast<std::uint32_t>(loading.first_local.size());
  memory_.plan_copy(places_.first_local, loading.first_local);
  memory_.plan_copy(places_.first_global, loading.first_global);
  sampling_bytes_ = scratch_to_sample(lists_.length);
  memory_.plan(sampling_scratch_, sampling_bytes_);
}

void TrainingRows::load(Uploader& uploader) {
  const RowRange root{0, lists_.length};
  uploader.copy(lists_.ranges, &root, sizeof(root));
  loading_->raw.for_each_chunk([&](const RawRows& raw, std::uint32_t first_row) {
    bin_rows(stream_.use(), raw, layout_, bins_, first_row);
  });
  loading_.reset();
}

GradientPair* TrainingRows::start_round(const Loss& loss, Scores<const float> predictions,
                                        Labels labels) {
  compute_gradients(stream_.use(), loss, predictions, labels, gradients_, largest_);
  return largest_;
}

GradientSum* TrainingRows::sum_root(const RowSample& sample, const GradientScale* scales) const {
  if (lists_.sampled)
    draw_sample(stream_.use(), sample, places_, lists_, sampling_scratch_, sampling_bytes_);
  sum_gradients(stream_.use(), gradients_.view(), lists_, scales, totals_);
  return totals_;
}

void TrainingRows::move_rows(Moves moves, std::size_t nodes) {
  if (nodes > node_room_) {
    memory_.resize(lists_.ranges, 2 * nodes, node_room_);
    memory_.resize(starts_, 2 * nodes + 1);
    node_room_ = 2 * nodes;
  }
  moves.starts = starts_;
  partition(stream_.use(), bins_, lists_, moves);
}

GradientSum* TrainingRows::build(const NodeRows* nodes, std::uint32_t count, std::uint32_t output,
                                 GradientScale scale) const {
  build_histograms(stream_.use(), plan_, layout_, bins_, lists_,
                   {nodes, count, starts_, gradients_.output(output), scale, histograms_});
  return histograms_;
}

void TrainingRows::add_tree(const BinnedNode* nodes, const std::uint32_t* categories,
                            float* margins) const {
  add_binned_tree(stream_.use(), bins_, nodes, categories, margins);
}

}  // namespace treering::gpu
