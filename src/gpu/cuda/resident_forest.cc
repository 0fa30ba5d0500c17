// Packs trees for the kernel in kernels/forest.cu, and predicts scores and leaves with them.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/index_set.h"
#include "gpu/cuda/batch_pipeline.h"
#include "gpu/kernels/forest.h"
#include "model/tree_walk.h"

namespace treering::gpu {
namespace {

constexpr std::uint32_t kWordBits = 32;

// To find leaves, each tree is an output of its own, and a leaf's value is its id.
enum class Leaves : std::uint8_t { kValues, kIds };

// The host's copy of a PackedForest's tables.
class ForestPacker {
 public:
  ForestPacker(std::span<const Tree> trees, std::size_t outputs, Leaves leaves)
      : leaves_(leaves), used_(used_features(trees)), inputs_(used_), first_trees_(outputs + 1) {
    const auto output_of = [&](std::size_t i) {
      return leaves == Leaves::kIds ? i : std::size_t{trees[i].output};
    };
    std::vector<std::size_t> order(trees.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, output_of);
    for (const std::size_t i : order) {
      ++first_trees_[output_of(i) + 1];
      add(trees[i]);
    }
    std::partial_sum(first_trees_.begin(), first_trees_.end(), first_trees_.begin());
  }

  PackedForest upload(DeviceMemory& memory, Uploader& uploader) const {
    PackedForest forest{static_cast<std::uint32_t>(first_trees_.size() - 1),
                        static_cast<std::uint32_t>(used_.size()), steps_, only_thresholds_};
    memory.plan_copy(forest.used, used_);
    memory.plan_copy(forest.first_trees, first_trees_);
    memory.plan_copy(forest.roots, roots_);
    memory.plan_copy(forest.nodes, nodes_);
    memory.plan_copy(forest.bitsets, bitsets_);
    memory.plan_copy(forest.unpacked, unpacked_);
    memory.plan_copy(forest.categories, categories_);
    memory.allocate(uploader);
    return forest;
  }

 private:
  static std::uint32_t index_of(std::size_t size) {
    if (size >= UINT32_MAX)
      refuse("the model is too large for a GPU; predict with fewer rounds, or use device=cpu");
    return static_cast<std::uint32_t>(size);
  }

  static std::uint32_t offset_of(std::size_t node) { return index_of(node * sizeof(PackedNode)); }

  // Nodes lie level by level, so that the rows of a warp read few cache lines at each step.
  void add(const Tree& tree) {
    const std::size_t root = nodes_.size();
    roots_.push_back(offset_of(root));
    std::vector<std::uint32_t> order = {0};
    for (std::size_t i = 0, level_end = 1; i < order.size(); ++i) {
      if (i == level_end) {
        level_end = order.size();
        ++steps_;
      }
      const Node& node = tree.nodes[order[i]];
      if (node.is_leaf()) {
        const float value = leaves_ == Leaves::kIds ? static_cast<float>(order[i]) : node.value;
        nodes_.push_back({0, std::bit_cast<std::uint32_t>(value)});
        continue;
      }
      nodes_.push_back(pack(tree, node, offset_of(root + order.size())));
      only_thresholds_ = only_thresholds_ && nodes_.back().test() == SplitTest::kThreshold;
      order.push_back(node.default_left ? node.left : node.right);
      order.push_back(node.default_left ? node.right : node.left);
    }
  }

  PackedNode pack(const Tree& tree, const Node& node, std::uint32_t first_child) {
    const std::uint32_t input = inputs_.place_of(node.feature);
    const std::uint32_t distance = first_child - offset_of(nodes_.size());
    const auto listed = node.categorical ? tree.categories_of(node) : std::span<std::uint32_t>();
    const std::uint32_t words = listed.empty() ? 1 : listed.back() / kWordBits + 1;
    // A few high codes would make a bitset far larger than their list.
    const bool too_sparse = words > 64 + 8 * listed.size();
    if (input > PackedNode::kMaxInput || distance > PackedNode::kMaxDistance || too_sparse) {
      Node& copy = unpacked_.emplace_back(node);
      copy.feature = input;
      copy.left = copy.right = first_child;
      (node.default_left ? copy.right : copy.left) += sizeof(PackedNode);
      copy.first_category = index_of(categories_.size());
      categories_.insert(categories_.end(), listed.begin(), listed.end());
      return with_test(0, SplitTest::kUnpacked, index_of(unpacked_.size() - 1));
    }
    const std::uint32_t fields = distance | input << PackedNode::kInputShift |
                                 (node.default_left ? 0 : PackedNode::kMirrored);
    if (!node.categorical)
      return with_test(fields, SplitTest::kThreshold,
                       std::bit_cast<std::uint32_t>(threshold_of(node)));
    std::vector<std::uint32_t> bits(words);
    for (const std::uint32_t code : listed) bits[code / kWordBits] |= 1U << code % kWordBits;
    if (words == 1) return with_test(fields, SplitTest::kMask, bits[0]);
    const std::uint32_t start = index_of(bitsets_.size());
    bitsets_.push_back(std::bit_cast<std::uint32_t>(static_cast<float>(words * kWordBits)));
    bitsets_.insert(bitsets_.end(), bits.begin(), bits.end());
    return with_test(fields, SplitTest::kBitset, start);
  }

  // A value takes the second child if it is at least this, once a mirrored split has negated it.
  static float threshold_of(const Node& node) {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    const bool all_go_right = !(node.value > -kInfinity);
    if (node.default_left) return all_go_right ? -kInfinity : node.value;
    return all_go_right ? kMissing : std::nextafter(-node.value, kInfinity);
  }

  static PackedNode with_test(std::uint32_t fields, SplitTest test, std::uint32_t operand) {
    return {fields | static_cast<std::uint32_t>(test) << PackedNode::kTestShift, operand};
  }

  Leaves leaves_;
  std::vector<std::uint32_t> used_;
  IndexSet inputs_;
  std::size_t steps_ = 0;
  bool only_thresholds_ = true;
  std::vector<std::uint32_t> first_trees_;
  std::vector<std::uint32_t> roots_;
  std::vector<PackedNode> nodes_ = {{}};
  std::vector<std::uint32_t> bitsets_ = {std::bit_cast<std::uint32_t>(float{kWordBits}), 0};
  std::vector<Node> unpacked_;
  std::vector<std::uint32_t> categories_;
};

class ResidentForest final : public ResidentModel {
 public:
  ResidentForest(const PackedForest& forest, const OutputRule& rule)
      : forest_(forest), rule_(rule) {}

  std::size_t width() const override { return rule_.picks_class ? 1 : forest_.outputs; }
  std::size_t scratch_per_row() const override {
    return rule_.picks_class ? forest_.outputs * sizeof(float) : 0;
  }

  void predict(cudaStream_t stream, const GpuSize& size, const RawRows& rows,
               const BaseMargins& base, std::byte* scratch, float* out) const override {
    float* const margins = rule_.picks_class ? reinterpret_cast<float*>(scratch) : out;
    walk_forest(stream, size, forest_, rows, base, margins);
    if (!rule_.keeps_margins())
      apply_output_rule(stream, rule_, rows.count, forest_.outputs, margins, out);
  }

 private:
  PackedForest forest_;
  OutputRule rule_;
};

std::unique_ptr<Predictor> forest_predictor(const PredictorSetup& setup,
                                            std::span<const Tree> trees, const OutputRule& rule,
                                            Leaves leaves) {
  const ForestPacker packer(trees, setup.base_margins.size(), leaves);
  return make_pipeline(setup, [&](DeviceMemory& memory, Uploader& uploader) {
    prepare_forest_kernels();
    return std::make_unique<ResidentForest>(packer.upload(memory, uploader), rule);
  });
}

}  // namespace

std::unique_ptr<Predictor> score_predictor(const PredictorSetup& setup, std::span<const Tree> trees,
                                           const OutputRule& rule) {
  return forest_predictor(setup, trees, rule, Leaves::kValues);
}

std::unique_ptr<Predictor> leaf_predictor(const PredictorSetup& setup,
                                          std::span<const Tree> trees) {
  const std::vector<float> zeros(trees.size());
  return forest_predictor({setup.device, setup.tuning, setup.features, zeros}, trees, {},
                          Leaves::kIds);
}

}  // namespace treering::gpu
