#include <gtest/gtest.h>

#include <bit>
#include <numeric>
#include <random>

#include "base/error.h"
#include "model/dump.h"
#include "model/model_file.h"
#include "serve/host/flat_forest.h"
#include "serve/host/predictor.h"
#include "serve/predict.h"
#include "unit/made_up_trees.h"

namespace treering {
namespace {

constexpr std::uint32_t kFeatures = 7;
constexpr std::uint32_t kLine = kFeatures + 1;

// Features repeat along paths, the first is categorical, and some nodes have no cover.
Tree random_tree(std::mt19937& random) {
  Tree tree{.nodes = {{.cover = 1024}}};
  for (std::size_t tries = random() % 60; tries > 0; --tries) {
    const auto id =
        static_cast<std::uint32_t>(tree.nodes.size() - 1 - random() % tree.nodes.size() / 4);
    if (!tree.nodes[id].is_leaf() || tree.nodes[id].cover == 0) continue;
    split_leaf(tree, id, below(random, kFeatures), draw(random, 5), draw(random, 9) / 8);
    Node& node = tree.nodes[id];
    node.default_left = random() % 2 == 0;
    if (node.feature != 0) continue;
    node.categorical = true;
    node.first_category = static_cast<std::uint32_t>(tree.categories.size());
    node.category_count = 2;
    tree.categories.push_back(below(random, 2));
    tree.categories.push_back(2 + below(random, 3));
  }
  for (Node& node : tree.nodes) {
    if (node.is_leaf()) node.value = draw(random, 200) / 50 - 2;
  }
  return tree;
}

Model random_model(std::mt19937& random) {
  Model model = model_of(kFeatures, {random_tree(random), random_tree(random)});
  model.schema.info.resize(kFeatures);
  model.schema.info[0] = {true, {{"a", "b", "c", "d", "e"}}};
  return model;
}

std::vector<float> predict(const Model& model, PredictionKind kind, const std::vector<float>& row) {
  const ModelPredictor predictor(model, {kind});
  std::vector<float> out(predictor.width());
  predictor.predict(dataset_of({1, row.data(), row.size()}), out);
  return out;
}

// The mean leaf, given the features whose bits are in `known`.
double expectation(const Tree& tree, std::uint32_t id, const std::vector<float>& row,
                   std::uint32_t known) {
  const Node& node = tree.nodes[id];
  if (node.is_leaf()) return node.value;
  double left = tree.nodes[node.left].cover / node.cover;
  if ((known >> node.feature & 1) != 0)
    left = node.sends_left(row[node.feature], tree.categories.data()) ? 1 : 0;
  return left * expectation(tree, node.left, row, known) +
         (1 - left) * expectation(tree, node.right, row, known);
}

// Shapley's values and interaction indices by their definitions, over all subsets.
class Definition {
 public:
  Definition(const Model& model, const std::vector<float>& row)
      : worth_(1U << kFeatures, model.base_score[0]) {
    for (std::uint32_t known = 0; known < worth_.size(); ++known) {
      for (const Tree& tree : model.trees) worth_[known] += expectation(tree, 0, row, known);
    }
  }

  double contribution(std::uint32_t i) const {
    if (i == kFeatures) return worth_[0];
    const std::uint32_t a = 1U << i;
    return average(a, [&](std::uint32_t set) { return worth_[set | a] - worth_[set]; });
  }

  double interaction(std::uint32_t i, std::uint32_t j) const {
    if (i == kFeatures || j == kFeatures) return 0;
    const std::uint32_t a = 1U << i;
    const std::uint32_t b = 1U << j;
    return average(a | b, [&](std::uint32_t set) {
      return (worth_[set | a | b] - worth_[set | a] - worth_[set | b] + worth_[set]) / 2;
    });
  }

 private:
  template <class Change>
  double average(std::uint32_t without, Change change) const {
    const int others = static_cast<int>(kFeatures) - std::popcount(without);
    double sum = 0;
    for (std::uint32_t set = 0; set < worth_.size(); ++set) {
      if ((set & without) != 0) continue;
      const int size = std::popcount(set);
      sum += change(set) * std::tgamma(size + 1) * std::tgamma(others - size + 1) /
             std::tgamma(others + 2);
    }
    return sum;
  }

  std::vector<double> worth_;
};

TEST(FlatForest, GivesWhatThePlainWalkGives) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    std::vector<Tree> trees(1 + seed % 5);
    for (Tree& tree : trees) {
      tree = random_tree(random);
      tree.output = below(random, 2);
      for (Node& node : tree.nodes) node.value = node.is_leaf() ? node.value : tricky_value(random);
    }
    const std::unique_ptr<FlatForest> forest = FlatForest::make(trees);
    RowKeys::Block block;
    for (const bool sparse : {true, false, true, true}) {
      const std::size_t count = 1 + random() % 600;
      const TrickyRows data(random, count, kFeatures, sparse);
      std::vector<float> expected(2 * count, 0.5F);
      std::vector<float> found = expected;
      Predictor(kFeatures).add_trees(trees, data.rows, {expected.data(), count, 2, count});
      forest->add_trees(data.rows, {found.data(), count, 2, count}, block);
      ASSERT_EQ(found, expected) << "seed " << seed;
    }
  }
}

TEST(FlatForest, LeavesHugeTreesToThePlainWalk) {
  for (const std::uint32_t features : {1U, 20'000U}) {
    Tree tree{.nodes = {{}}};
    const std::uint32_t splits = features == 1 ? 40'000 : features;
    for (std::uint32_t id = 0; id < splits; ++id) split_leaf(tree, id, id % features, 1, 0);
    for (Node& node : tree.nodes) node.value = 1;
    EXPECT_EQ(FlatForest::make({&tree, 1}), nullptr);
    const Model model = model_of(features, {tree});
    std::vector<float> out(200'000);
    const std::vector<std::uint64_t> offsets(out.size() + 1);
    ModelPredictor(model, {PredictionKind::kMargin})
        .predict(dataset_of({out.size(), nullptr, 0, offsets.data()}), out);
    EXPECT_EQ(std::ranges::count(out, 1.25F), std::ssize(out));
  }
}

TEST(Shap, MatchesTheDefinition) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Model model = random_model(random);
    std::vector<float> row(kFeatures);
    for (float& value : row) value = random() % 6 == 0 ? kMissing : draw(random, 5);
    const Definition definition(model, row);
    const auto contributions = predict(model, PredictionKind::kContributions, row);
    const auto interactions = predict(model, PredictionKind::kInteractions, row);
    for (std::uint32_t i = 0; i < kLine; ++i) {
      ASSERT_NEAR(contributions[i], definition.contribution(i), 1e-6);
      double sum = 0;
      for (std::uint32_t j = 0; j < kLine; ++j) {
        sum += interactions[i * kLine + j];
        if (i == j) continue;
        ASSERT_NEAR(interactions[i * kLine + j], definition.interaction(i, j), 1e-6);
      }
      ASSERT_NEAR(sum, contributions[i], 1e-5);
    }
  }
}

TEST(Shap, HoldsOnPathsOfManyFeatures) {
  for (const std::uint32_t features : {40U, 256U, 2000U}) {
    const Model model = chain(features, features, 1.0F / 32);
    const auto found = predict(model, PredictionKind::kContributions, std::vector<float>(features));
    const double each = (1.25 - found.back()) / features;
    for (std::uint32_t i = 0; i < features; ++i) ASSERT_NEAR(found[i], each, each * 1e-4);
  }
}

TEST(Model, NothingRecursesOnDepth) {
  const Model model = model_from_bytes(to_ubjson(chain(200'000, 4, 0)));
  const auto found = predict(model, PredictionKind::kContributions, {0, 0, 0, -1});
  EXPECT_EQ(found, (std::vector<float>{0, 0, 0, -1, 1.25F}));
  EXPECT_TRUE(dump_tree(model.trees[0], {}).ends_with("\t400000:leaf=1\n"));
  EXPECT_THROW(predict(model, PredictionKind::kInteractions, {0, 0, 0, -1}), InputError);
}

bool is_refused(const std::string& bytes) {
  try {
    const Model model = model_from_bytes(bytes);
    const std::vector<float> row(model.schema.features, 1);
    predict(model, PredictionKind::kContributions, row);
    predict(model, PredictionKind::kValue, row);
    EXPECT_EQ(to_json(model_from_bytes(to_ubjson(model))), to_json(model));
    return false;
  } catch (const InputError&) {
    return true;
  }
}

TEST(Model, ADamagedFileIsRefusedOrUsable) {
  std::mt19937 random(3);
  const Model model = random_model(random);
  for (const std::string& whole : {to_json(model), to_ubjson(model)}) {
    ASSERT_FALSE(is_refused(whole));
    for (std::size_t size = 0; size < whole.size(); size += 7)
      ASSERT_TRUE(is_refused(whole.substr(0, size))) << size;
    int refused = 0;
    for (int turn = 0; turn < 2000; ++turn) {
      std::string damaged = whole;
      damaged[random() % whole.size()] =
          static_cast<char>(turn % 2 == 0 ? random() : '0' + random() % 10);
      refused += is_refused(damaged) ? 1 : 0;
    }
    EXPECT_GT(refused, 500);
  }
}

TEST(Model, SmallUbjsonCannotAskForMuch) {
  const std::string start = "{i\1a";
  const std::string huge = "#L" + std::string(8, '\x7f');
  for (const std::string& rest : {std::string(1'000'000, '['), "[$d" + huge, "[$Z" + huge,
                                  "[" + huge, "S" + huge.substr(1)}) {
    EXPECT_TRUE(is_refused(start + rest));
  }
}

}  // namespace
}  // namespace treering
