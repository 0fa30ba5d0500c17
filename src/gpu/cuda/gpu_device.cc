#include "gpu/cuda/gpu_device.h"

#include <algorithm>
#include <deque>

#include "gpu/cuda/mailbox.h"
#include "gpu/cuda/set_scores.h"
#include "gpu/cuda/split_finder.h"
#include "gpu/cuda/training_rows.h"
#include "learn/exchange.h"

namespace treering::gpu {
namespace {

// One GPU, and its share of the worker's rows.
struct Shard {
  Shard(const DeviceSetup& setup, std::span<const Range> own_ranges, const Stream& own,
        RawShard& raw, ThreadPool& pool, const Tuning& tuning)
      : ranges(own_ranges.begin(), own_ranges.end()),
        stream(own),
        memory(own),
        mailbox(own, memory),
        fetched(own),
        staged(own),
        sets(setup, ranges, own, memory, pool),
        training(setup, raw, own, memory, pool, tuning) {
    fetched.reserve(setup.outputs * sizeof(ExactSum::Limbs));
  }

  // Takes its rows of a set's values, which are all the worker's. No collective may be under way.
  template <class T>
  void upload(std::size_t set, std::span<const T> values, Scores<T> to) {
    if (to.rows == 0) return;
    stream.synchronise();
    auto* const own = reinterpret_cast<T*>(staged.reserve(to.rows * to.outputs * sizeof(T)));
    for (std::size_t k = 0; k < to.outputs; ++k) {
      std::copy_n(&values[k * (values.size() / to.outputs) + ranges[set].begin], to.rows,
                  own + k * to.rows);
    }
    stream.copy(to.data, own, to.rows * to.outputs * sizeof(T));
  }

  std::vector<Range> ranges;  // by set
  Stream stream;
  DeviceMemory memory;
  Mailbox mailbox;
  Pinned fetched;
  Pinned staged;
  SetRows sets;
  TrainingRows training;
};

class GpuDevice final : public Device {
 public:
  GpuDevice(const DeviceSetup& setup, std::deque<RawShard>& raw, std::optional<GpuGroup>& links,
            ThreadPool& pool, const Tuning& tuning)
      : sets_(setup.data.sets),
        layout_(setup.layout),
        outputs_(setup.outputs),
        links_(links),
        scores_(setup, links) {
    for (RawShard& own : raw) {
      const Stream& stream = own.stream();
      std::vector<Range> ranges;
      ranges.reserve(setup.data.sets.size());
      for (const Dataset& set : setup.data.sets) {
        ranges.push_back(rows_of_shard(set, raw.size(), shards_.size()));
      }
      scores_.add_shard(shards_.emplace_back(setup, ranges, stream, own, pool, tuning).sets,
                        stream);
    }
    finder_ = std::make_unique<SplitFinder>(setup, raw[0].stream(), shards_[0].memory);
    for (Shard& shard : shards_) {
      Uploader uploader(shard.stream, tuning.upload_bytes, pool);
      shard.memory.allocate(uploader);
      shard.training.load(uploader);
      shard.sets.load(uploader);
    }
  }

  ScoredSets& scored_sets() override { return scores_; }

  void reset_margins(std::span<const float> base_margins) override {
    Message message;
    const auto values = message.add(base_margins);
    for (Shard& shard : shards_) {
      shard.sets.reset_margins(values.in(shard.mailbox.send(message)));
      for (std::size_t set = 0; set < sets_.size(); ++set) {
        const std::span<const float> own = sets_[set].base_margins;
        if (!own.empty()) shard.upload(set, own, shard.sets.margins(set));
      }
    }
  }

  std::vector<GradientPair> compute_gradients(const GradientInputs& inputs,
                                              Group& /*group*/) override {
    const std::vector<float>& spreads = inputs.spreads;
    Message message;
    const auto values = message.add(spreads);
    return combine_outputs<GradientPair>(max_of<float>(), [&](Shard& shard) {
      Loss loss = shard.sets.loss();
      if (!spreads.empty()) loss.spreads = values.in(shard.mailbox.send(message));
      return shard.training.start_round(
          loss, shard.sets.predict(0, gradient_link(form_of(loss.objective))),
          shard.sets.labels(0));
    });
  }

  void take_gradients(std::span<const GradientPair> gradients) override {
    for (Shard& shard : shards_) shard.upload(0, gradients, shard.training.gradients());
  }

  std::vector<GradientSum> sum_gradients(const RowSample& sample,
                                         std::span<const GradientScale> scales,
                                         Group& /*group*/) override {
    scales_.assign(scales.begin(), scales.end());
    Message message;
    const auto values = message.add(scales);
    return combine_outputs<GradientSum>(sum_of<std::int64_t>(), [&](Shard& shard) {
      return shard.training.sum_root(sample, values.in(shard.mailbox.send(message)));
    });
  }

  void start_tree(std::uint32_t output, std::span<const std::uint8_t> /*columns*/) override {
    output_ = output;
    list_of_node_.assign(1, RowLists::kRootList);
    pending_.clear();
  }

  std::vector<Split> find_splits(std::span<const HistogramTask> batch, const SplitRule& rule,
                                 Group& group) override {
    Message message;
    const SplitFinder::Request request = finder_->describe(batch, message);
    const auto [delivered, built] = build(batch, message);

    // Over TCP, workers must make the calls that one with no GPU makes.
    const bool by_column = group.size() > 1 && !links().transport().nccl;
    const std::size_t values = batch.size() * layout_.slots * 2;
    Range columns{0, layout_.columns.size()};
    if (by_column) {
      const auto sums = links().combine_on_host(built, values, sum_of<std::int64_t>());
      std::vector<GradientSum*> histograms(batch.size());
      for (std::size_t i = 0; i < batch.size(); ++i) {
        histograms[i] = reinterpret_cast<GradientSum*>(sums.data()) + i * layout_.slots;
      }
      HistogramExchange exchange(group, layout_, histograms);
      for (std::size_t i = 0; i < batch.size(); ++i) exchange.built(i, {0, layout_.slots});
      exchange.finish();
      columns = exchange.own_columns();
      shards_[0].stream.copy(built[0], sums.data(), sums.size());
    } else {
      links().allreduce(built, values, sum_of<std::int64_t>());
    }
    finder_->start(request, delivered, shards_[0].training.layout(), rule, columns,
                   static_cast<GradientSum*>(built[0]));
    wait();
    std::vector<Split> splits = finder_->splits();
    if (by_column) keep_best_splits(group, splits, max_listed_categories(layout_, rule));
    return splits;
  }

  // Rows move only when a histogram needs them: never after the last level, or in a replay.
  void split_rows(const Tree& tree, std::span<const std::uint32_t> nodes) override {
    Level& level = pending_.emplace_back();
    list_of_node_.resize(tree.nodes.size());
    for (const std::uint32_t id : nodes) {
      const Node& node = tree.nodes[id];
      Move& move = level.moves.emplace_back(
          Move{{id, list_of_node_[id]}, node.left, node.right, condition_of(node)});
      move.condition.first_category = static_cast<std::uint32_t>(level.categories.size());
      std::ranges::copy(tree.categories_of(node), std::back_inserter(level.categories));
      list_of_node_[node.left] = list_of_node_[node.right] =
          RowLists::list_of_children(list_of_node_[id]);
    }
  }

  void finish_tree(const Tree& tree) override {
    std::vector<BinnedNode> binned;
    binned.reserve(tree.nodes.size());
    for (const Node& node : tree.nodes) {
      binned.push_back(
          {node.left, node.right, node.value, node.is_leaf() ? Condition{} : condition_of(node)});
    }
    Message message;
    const auto binned_nodes = message.add(binned);
    const auto categories = message.add(tree.categories);
    const auto raw_nodes = message.add(tree.nodes);
    const auto place = message.add(std::array{TreePlace{.output = tree.output}});
    for (Shard& shard : shards_) {
      const std::byte* const at = shard.mailbox.send(message);
      shard.training.add_tree(binned_nodes.in(at), categories.in(at),
                              shard.sets.margins(0).output(tree.output));
      shard.sets.add_to_validation_sets({place.in(at), 1, raw_nodes.in(at), categories.in(at)});
    }
  }

 private:
  struct Level {
    std::vector<Move> moves;
    std::vector<std::uint32_t> categories;
  };

  GpuGroup& links() const { return links_.value(); }

  void wait() {
    links().wait();
    for (Shard& shard : shards_) shard.mailbox.clear();
  }

  // `start(shard)` returns a value for each output, in device memory.
  template <class T, class Start>
  std::vector<T> combine_outputs(const Reducer& reducer, Start start) {
    std::vector<void*> buffers;
    buffers.reserve(shards_.size());
    for (Shard& shard : shards_) buffers.push_back(start(shard));
    links().allreduce(buffers, outputs_ * sizeof(T) / reducer.element_size, reducer);
    shards_[0].fetched.fetch(buffers[0], outputs_ * sizeof(T));
    wait();
    const auto* const values = reinterpret_cast<const T*>(shards_[0].fetched.data());
    return {values, values + outputs_};
  }

  // Returns where the message is on the first GPU, and where each GPU's histograms are.
  std::pair<const std::byte*, std::vector<void*>> build(std::span<const HistogramTask> batch,
                                                        Message& message) {
    std::vector<NodeRows> rows;
    rows.reserve(batch.size());
    for (const HistogramTask& task : batch)
      rows.push_back({task.built.node, list_of_node_[task.built.node]});
    const auto nodes = message.add(rows);
    std::vector<std::pair<Part<Move>, Part<std::uint32_t>>> levels;
    for (const Level& level : std::exchange(pending_, {})) {
      levels.emplace_back(message.add(level.moves), message.add(level.categories));
    }
    const std::byte* first = nullptr;
    std::vector<void*> built;
    for (Shard& shard : shards_) {
      const std::byte* const at = shard.mailbox.send(message);
      if (built.empty()) first = at;
      for (const auto& [moves, categories] : levels) {
        shard.training.move_rows({moves.in(at), moves.count, categories.in(at)},
                                 list_of_node_.size());
      }
      built.push_back(shard.training.build(nodes.in(at), nodes.count, output_, scales_[output_]));
    }
    return {first, built};
  }

  Condition condition_of(const Node& node) const {
    const std::uint32_t index = layout_.column_of(node.feature);
    const Column& column = layout_.columns[index];
    const std::uint32_t size =
        node.categorical ? node.category_count : layout_.bins_below(column, node.value);
    return {index,
            column.first_slot,
            node.first_category,
            static_cast<std::uint16_t>(column.bins),
            static_cast<std::uint16_t>(size),
            node.categorical,
            node.default_left};
  }

  const std::vector<Dataset>& sets_;
  const BinLayout& layout_;
  std::size_t outputs_;
  std::optional<GpuGroup>& links_;
  std::deque<Shard> shards_;
  SetScores scores_;
  std::unique_ptr<SplitFinder> finder_;

  std::vector<GradientScale> scales_;
  std::uint32_t output_ = 0;
  std::vector<std::uint8_t> list_of_node_;
  std::vector<Level> pending_;
};

}  // namespace

std::unique_ptr<Device> make_gpu_device(const DeviceSetup& setup, std::deque<RawShard>& raw,
                                        std::optional<GpuGroup>& links, ThreadPool& pool,
                                        const Tuning& tuning) {
  return std::make_unique<GpuDevice>(setup, raw, links, pool, tuning);
}

}  // namespace treering::gpu
