#include "gpu/cuda/gradient_rows.h"

#include <utility>

#include "gpu/cuda/nccl_checks.h"

namespace treering::gpu {

GradientRows::GradientRows(const DeviceSetup& setup, SetRows& sets, DeviceMemory& memory)
    : sets_(sets),
      stream_(memory.stream()),
      gradients_{nullptr, sets.range(0).size(), setup.outputs, sets.range(0).size()} {
  const Range range = sets.range(0);
  memory.plan(gradients_.data, range.size() * setup.outputs);
  memory.plan(largest_, items_with_checks<GradientPair>(setup.outputs, max_of<std::int32_t>()));
  memory.plan(scales_, setup.outputs);
  memory.plan(totals_, items_with_checks<GradientSum>(setup.outputs, sum_of<std::int64_t>()));
  memory.plan(early_totals_, setup.outputs);
  if (setup.params.custom_objective) memory.plan(given_, 2 * range.size() * setup.outputs);
  if (setup.params.subsample == 1) return;

  std::optional<std::uint64_t> next;
  setup.data.sets[0].for_each_piece(range, [&](const Piece& piece, Range rows, std::size_t first) {
    const std::uint64_t global = piece.first_row + rows.begin;
    if (std::exchange(next, global + rows.size()) == global) return;
    first_local_.push_back(static_cast<std::uint32_t>(first - range.begin));
    first_global_.push_back(global);
  });
  places_.runs = static_cast<std::uint32_t>(first_local_.size());
  memory.plan_copy(places_.first_local, first_local_);
  memory.plan_copy(places_.first_global, first_global_);
  memory.plan(sample_.bits, divide_up(range.size(), 32));
  memory.plan(sample_.list, range.size());
  memory.plan(sample_.count, 1);
}

void GradientRows::compute(const GradientInputs& inputs, const Spread* spreads) {
  Loss loss = sets_.loss();
  has_early_totals_ = std::exchange(early_loss_, std::nullopt) == loss;
  if (has_early_totals_) return;
  if (is_ranking(loss.objective)) {
    return sets_.ordered().queue_gradients(inputs, sets_.margins(0).view(), sets_.labels(0),
                                           gradients_.data, largest_);
  }
  loss.spreads = spreads;
  const bool softmax = form_of(loss.objective) == Form::kSoftmax;
  const Scores<const float> given =
      sets_.predict(0, softmax ? LinkFunction::kSoftmax : LinkFunction::kIdentity);
  compute_gradients(stream_.use(), loss, given, sets_.labels(0), gradients_, largest_);
}

std::optional<NextGradients> GradientRows::compute_early() {
  const Loss loss = sets_.loss();
  if (is_ranking(loss.objective) || !follows_leaves(form_of(loss.objective))) return std::nullopt;
  early_loss_ = loss;
  return NextGradients{loss, sets_.labels(0), gradients_, largest_, scales_, early_totals_};
}

std::array<Scores<float>, 2> GradientRows::room_for_given() const {
  const std::size_t rows = gradients_.rows;
  const std::size_t outputs = gradients_.outputs;
  return {{{given_, rows, outputs, rows}, {given_ + rows * outputs, rows, outputs, rows}}};
}

void GradientRows::take_given() {
  early_loss_.reset();
  has_early_totals_ = false;
  const auto [gradients, hessians] = room_for_given();
  join_gradients(stream_.use(), gradients.data, hessians.data, gradients_, largest_);
}

void GradientRows::sum(const RowSample& sample, const GradientScale* scales) {
  cudaStream_t stream = stream_.use();
  if (sample_.count != nullptr)
    draw_sample(stream, sample, places_, static_cast<std::uint32_t>(gradients_.rows), sample_);
  const bool all_rows_are_summed = has_early_totals_ && sample_.count == nullptr;
  sum_gradients(stream, gradients_.view(), sample_, scales,
                all_rows_are_summed ? early_totals_ : nullptr, totals_);
}

}  // namespace treering::gpu
