// Every kind of prediction on a GPU has the bits that the CPU gives.

#include <bit>
#include <thread>

#include "prediction_support.h"

namespace treering {
namespace {

using enum PredictionKind;
using Bits = std::vector<std::uint32_t>;

Bits bits_of(const std::vector<float>& values) {
  Bits bits(values.size());
  std::ranges::transform(values, bits.begin(),
                         [](float value) { return std::bit_cast<std::uint32_t>(value); });
  return bits;
}

Bits predict(const ModelPredictor& predictor, const Dataset& data) {
  std::vector<float> out(data.rows() * predictor.width(), -7);
  predictor.predict(data, out, 2);
  return bits_of(out);
}

testing::AssertionResult agree(const Model& model, const PredictOptions& options,
                               const Dataset& data) {
  const ModelPredictor gpu(model, on_gpu(options));
  if (!gpu.on_gpu()) return testing::AssertionFailure() << gpu.warning();
  const Bits found = predict(gpu, data);
  const Bits expected = predict(ModelPredictor(model, options), data);
  const auto [ours, theirs] = std::ranges::mismatch(found, expected);
  if (ours == found.end()) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "for kind " << static_cast<int>(options.kind) << ", value " << ours - found.begin()
         << " is " << std::bit_cast<float>(*ours) << ", not " << std::bit_cast<float>(*theirs);
}

void add_base_margins(std::mt19937& random, const Model& model, Dataset& data) {
  std::vector<float> margins(data.rows() * model.outputs());
  for (float& margin : margins) margin = draw(random, 100) / 31 - 1;
  data.base_margins = margins;
}

TEST(GpuPrediction, GivesTheCpusScoresClassesAndLeaves) {
  constexpr std::array kObjectives = {
      Objective::kSquaredError, Objective::kLogistic, Objective::kSoftprob, Objective::kSoftmax,
      Objective::kPoisson,      Objective::kQuantile, Objective::kLogitRaw, Objective::kHinge};
  for (std::uint32_t seed = 0; seed < 16 * effort(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const ForestShape shape{.features = 1 + below(random, 40),
                            .outputs = 1 + below(random, 4),
                            .trees = below(random, 24),
                            .categories = seed % 3 == 0};
    Model model = made_up_forest(random, shape);
    model.objective = kObjectives.at(seed % kObjectives.size());
    const TrickyRows rows(random, 1 + below(random, 70), shape.features, random() % 2 == 0);
    Dataset data = dataset_of(rows.rows);
    if (random() % 2 == 0) add_base_margins(random, model, data);
    for (const PredictionKind kind : {kValue, kMargin, kClass, kLeaf})
      EXPECT_TRUE(agree(model, {kind}, data));
    EXPECT_TRUE(agree(model, {kMargin, {shape.trees / 3, shape.trees / 2}}, data));
  }
}

// The rows, the features and the trees decide how a block lays out its tile and groups its threads.
TEST(GpuPrediction, AddsLeavesInOrderInTilesOfEveryShape) {
  const std::size_t many = std::size_t{4100} * effort() * effort();
  const std::array<std::pair<std::size_t, ForestShape>, 6> cases = {{
      {many, {.features = 5, .outputs = 2, .trees = 9}},
      {many, {.features = 40, .trees = 6, .categories = true}},
      {600, {.features = 9, .outputs = 3, .trees = 70, .categories = true}},
      {70, {.features = 3000, .trees = 300, .ragged = false}},
      {1, {.trees = 4500, .depth = 2}},
      {3, {.outputs = 300, .trees = 900, .depth = 2}},
  }};
  std::mt19937 random(1);
  for (const auto& [count, shape] : cases) {
    const Model model = made_up_forest(random, shape);
    for (const bool sparse : {false, true}) {
      const TrickyRows rows(random, count, shape.features, sparse);
      EXPECT_TRUE(agree(model, {kMargin}, dataset_of(rows.rows))) << count << " rows";
    }
  }
}

// The tree's last level is too far for a packed node, and it uses more features than a packed node
// can name. With the smaller shared memory, not even one row fits.
TEST(GpuPrediction, WalksTreesThatAreTooLargeToPack) {
  std::mt19937 random(2);
  const ForestShape shape{.features = 12'000, .trees = 1, .depth = 17, .ragged = false};
  const Model model = made_up_forest(random, shape);
  for (const std::size_t bytes : {65'536U, 32'768U}) {
    const TuningScope scope({.shared_bytes = bytes});
    for (const bool sparse : {false, true}) {
      const TrickyRows rows(random, 12, shape.features, sparse);
      EXPECT_TRUE(agree(model, {kLeaf}, dataset_of(rows.rows)));
    }
  }
}

TEST(GpuPrediction, GivesTheCpusShapValues) {
  for (std::uint32_t seed = 0; seed < 12 * effort(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const ForestShape shape{.features = 1 + below(random, 14),
                            .outputs = 1 + below(random, 3),
                            .trees = below(random, 6),
                            .depth = 1 + seed % 6,
                            .categories = seed % 3 == 0};
    const Model model = made_up_forest(random, shape);
    const TrickyRows rows(random, 1 + below(random, 70), shape.features, random() % 2 == 0);
    Dataset data = dataset_of(rows.rows);
    if (random() % 2 == 0) add_base_margins(random, model, data);
    for (const PredictionKind kind : {kContributions, kInteractions}) {
      EXPECT_TRUE(agree(model, {.kind = kind}, data));
      EXPECT_TRUE(agree(model, {.kind = kind, .approximate = true}, data));
    }
  }
}

TEST(GpuPrediction, ExplainsFullTreesOfManyFeatures) {
  std::mt19937 random(7);
  for (const std::uint32_t depth : {8U, 9U}) {
    const Model model =
        made_up_forest(random, {.features = 28, .trees = 2, .depth = depth, .ragged = false});
    const TrickyRows rows(random, std::size_t{70} * effort(), 28, false);
    for (const PredictionKind kind : {kContributions, kInteractions})
      EXPECT_TRUE(agree(model, {kind}, dataset_of(rows.rows)));
  }
}

// Both need several walks of the tree. The deeper one's stacks do not fit shared memory.
TEST(GpuPrediction, ExplainsDeepTrees) {
  std::mt19937 random(3);
  for (const std::uint32_t depth : {10U, 110U}) {
    const Model model = chain(depth, 10, 1.0F / 32);
    std::vector<float> values(std::size_t{330} * 10);
    for (float& value : values) value = random() % 16 == 0 ? -1 : 1;
    EXPECT_TRUE(agree(model, {kContributions}, dataset_of({330, values.data(), 10})));
    EXPECT_TRUE(agree(model, {kInteractions}, dataset_of({33, values.data(), 10})));
  }
}

TEST(GpuPrediction, CutsBatchesIntoChunksAndReusesItsBuffers) {
  const TuningScope scope({.upload_bytes = 1024});
  std::mt19937 random(4);
  Model model = made_up_forest(random, {.outputs = 3, .depth = 3});
  model.objective = Objective::kSoftmax;
  for (const PredictionKind kind : {kValue, kLeaf, kContributions}) {
    const ModelPredictor cpu(model, {kind});
    const ModelPredictor gpu(model, on_gpu({kind}));
    for (const std::size_t count : {3U, 90U, 0U, 40U}) {
      const TrickyRows dense(random, count, 7, false);
      const TrickyRows sparse(random, count % 7, 7, true);
      Dataset data = dataset_of(dense.rows);
      if (count > 0) data.add({count, sparse.rows});
      add_base_margins(random, model, data);
      EXPECT_EQ(predict(gpu, data), predict(cpu, data));
    }
  }
}

TEST(GpuPrediction, ReadsRowsOnTheGpuInPlaceAndLeavesResultsThere) {
  const TuningScope scope({.upload_bytes = 2048});
  std::mt19937 random(5);
  Model model = made_up_forest(random, {.outputs = 2, .depth = 3});
  model.objective = Objective::kSoftprob;
  const TrickyRows rows(random, 100, 7, false);
  Dataset on_host = dataset_of(rows.rows);
  add_base_margins(random, model, on_host);
  Dataset data;
  data.add(piece_on_gpu(rows.rows.slice(0, 33)));
  data.add(piece_on_gpu(rows.rows.slice(33, 100)));
  data.base_margins =
      gpu::device_values(copy_to_gpu(on_host.base_margins.data(), 2, 100).transposed());
  for (const PredictionKind kind : {kValue, kClass, kLeaf, kContributions}) {
    const Bits expected = predict(ModelPredictor(model, {kind}), on_host);
    const ModelPredictor gpu(model, on_gpu({kind}));
    EXPECT_EQ(predict(gpu, data), expected);
    std::vector<float> found(expected.size(), -7);
    const gpu::DeviceArray out = copy_to_gpu(found.data(), 100, gpu.width());
    gpu.predict_on_gpu(data, static_cast<float*>(out.data));
    gpu::copy_bytes(0, found.data(), out.data, found.size() * sizeof(float));
    EXPECT_EQ(bits_of(found), expected);
  }
}

TEST(GpuPrediction, ServesThreadsAtOnceAndRefusesNarrowRows) {
  std::mt19937 random(6);
  const Model model = made_up_forest(random, {});
  const TrickyRows rows(random, 30, 7, false);
  const ModelPredictor cpu(model, {});
  const ModelPredictor gpu(model, on_gpu({}));
  EXPECT_THROW(predict(gpu, dataset_of({1, rows.values.data(), 6})), InputError);
  std::array<std::jthread, 3> threads;
  for (std::size_t i = 0; i < threads.size(); ++i) {
    threads.at(i) = std::jthread([&, own = rows.rows.slice(i, 10 * i + 1)] {
      EXPECT_EQ(predict(gpu, dataset_of(own)), predict(cpu, dataset_of(own)));
    });
  }
}

}  // namespace
}  // namespace treering
