// Gradients and losses, for one SIMD target. These are plain loops over the arithmetic that all
// devices share, written so that the compiler vectorises them.

template <Form kForm>
[[gnu::flatten]] void gradients_for(const RowTile& tile, Scores<GradientPair> out,
                                    GradientPair* largest) {
  const Loss loss = tile.loss;
  const float* __restrict const upper_bounds = tile.labels.upper_bounds();
  const float* __restrict const weights = tile.labels.weights;
  for (std::size_t k = 0; k < out.outputs; ++k) {
    const float* __restrict const predictions = tile.predictions.output(k);
    GradientPair* __restrict const pairs = out.output(k);
    const float* __restrict const labels = tile.labels.of(k);
    std::int32_t gradient = magnitude_bits(largest[k].gradient);
    std::int32_t hessian = magnitude_bits(largest[k].hessian);
    for (std::size_t i = 0; i < out.rows; ++i) {
      const GradientPair pair =
          row_gradient(kForm, loss, {predictions[i], labels[i], upper_bounds[i], k}, weights[i]);
      pairs[i].gradient = pair.gradient;
      pairs[i].hessian = pair.hessian;
      gradient = larger(gradient, magnitude_bits(pair.gradient));
      hessian = larger(hessian, magnitude_bits(pair.hessian));
    }
    largest[k] = {from_magnitude_bits(gradient), from_magnitude_bits(hessian)};
  }
}

template <Metric kMetric>
void add_losses_for(const RowTile& tile, float at, ExactSum* sums) {
  const RowMetric metric{kMetric, at};
  const Loss loss = tile.loss;
  const Scores<const float> predictions = tile.predictions.view();
  const float* const upper_bounds = tile.labels.upper_bounds();
  std::array<double, kTileRows> losses;
  for (std::size_t k = 0; k < metric.sums(predictions.outputs); ++k) {
    const float* const labels = tile.labels.of(k);
    for (std::size_t i = 0; i < predictions.rows; ++i) {
      losses[i] = row_loss(metric, loss, predictions, i,
                           {predictions.output(k)[i], labels[i], upper_bounds[i], k},
                           tile.labels.weights[i]);
    }
    for (std::size_t i = 0; i < predictions.rows; ++i) sums[k].add(losses[i]);
  }
}

template <std::size_t... kIndex>
constexpr auto gradient_loops(std::index_sequence<kIndex...> /*forms*/) {
  return std::array{gradients_for<static_cast<Form>(kIndex)>...};
}

template <std::size_t... kIndex>
constexpr auto loss_loops(std::index_sequence<kIndex...> /*metrics*/) {
  return std::array{add_losses_for<static_cast<Metric>(kIndex)>...};
}

// Flattened, since the compiler would not inline the exponential, nor then vectorise its loop.
[[gnu::flatten]] void gradients(const RowTile& tile, Scores<GradientPair> out,
                                GradientPair* largest) {
  static constexpr auto kLoops = gradient_loops(std::make_index_sequence<kForms>());
  const Form form = form_of(tile.loss.objective);
  transform(gradient_link(form), tile.margins, tile.predictions);
  kLoops[static_cast<std::size_t>(form)](tile, out, largest);
}

[[gnu::flatten]] void add_losses(const RowTile& tile, RowMetric metric, ExactSum* sums) {
  static constexpr auto kLoops = loss_loops(std::make_index_sequence<kRowMetrics>());
  transform(metric.link(tile.loss.objective), tile.margins, tile.predictions);
  kLoops.at(static_cast<std::size_t>(metric.kind))(tile, metric.at, sums);
}
