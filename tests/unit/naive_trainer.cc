#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <set>

#include "host_layout.h"
#include "learn/objectives/base_score.h"
#include "learn/objectives/spreads.h"
#include "learn/trainer.h"
#include "learn/tree/node_rule.h"
#include "learn/tree/sampling.h"
#include "problem.h"

namespace treering {
namespace {

using RowList = std::vector<std::size_t>;

struct Test {
  std::uint32_t feature = 0;
  float threshold = 0;
  bool default_left = false;
  std::set<std::uint32_t> listed;  // empty for a number

  bool goes_left(float value) const {
    if (std::isnan(value)) return default_left;
    return listed.empty() ? value < threshold : !listed.contains(static_cast<std::uint32_t>(value));
  }
};

class NaiveTree {
 public:
  NaiveTree(const Problem& problem, const BinLayout& layout, std::size_t round,
            std::uint32_t output, std::size_t parallel, std::size_t draw,
            const std::vector<GradientPair>& pairs)
      : problem_(problem),
        params_(problem.params),
        layout_(layout),
        round_(round),
        draw_(draw),
        tree_{output} {
    GradientPair largest{};
    for (const GradientPair pair : pairs) {
      largest = {std::max(largest.gradient, std::abs(pair.gradient)),
                 std::max(largest.hessian, pair.hessian)};
    }
    const GradientScale scale{fixed_point_scale(largest.gradient, pairs.size()),
                              fixed_point_scale(largest.hessian, pairs.size())};
    rule_ = params_.split_rule(scale);
    for (std::size_t row = 0; row < pairs.size(); ++row) {
      const bool sampled =
          key_of_rows(params_.seed, round, parallel)[row].chance(params_.subsample);
      gradients_.push_back(sampled ? scale.to_fixed_point(pairs[row]) : GradientSum{});
    }
  }

  Tree grow(float* margins) {
    RowList all(problem_.rows());
    std::iota(all.begin(), all.end(), 0);
    add_leaf({all});
    for (std::uint32_t leaves = 1; leaves != params_.max_leaves; ++leaves) {
      std::optional<std::uint32_t> next;
      for (std::uint32_t id = 0; id < states_.size(); ++id) {
        if (!tree_.nodes[id].is_leaf() || states_[id].gain <= 1e-6 ||
            states_[id].gain < params_.gamma)
          continue;
        if (!next || (params_.grow_policy == GrowPolicy::kLossguide &&
                      states_[id].gain > states_[*next].gain))
          next = id;
      }
      if (!next) break;
      split(*next);
    }
    for (std::uint32_t id = 0; id < tree_.nodes.size(); ++id) {
      if (!tree_.nodes[id].is_leaf()) continue;
      for (const std::size_t row : states_[id].rows) margins[row] += tree_.nodes[id].value;
    }
    return tree_;
  }

 private:
  struct State {
    RowList rows;
    std::vector<std::uint32_t> path;  // the features above it
    WeightLimits limits;
    Test best;
    double gain = 0;
  };

  GradientSum sum(const RowList& rows) const {
    GradientSum total;
    for (const std::size_t row : rows) total += gradients_[row];
    return total;
  }

  std::uint32_t add_leaf(const State& state) {
    const float rate = params_.eta / static_cast<float>(params_.num_parallel_tree);
    const StepLimit limit = step_limit_of(params_);
    const float value = limit.apply(
        static_cast<float>(rule_.within(state.limits).weight(sum(state.rows))) * rate + 0.0F);
    tree_.nodes.push_back({.value = value,
                           .cover = static_cast<float>(rule_.hessian(sum(state.rows))),
                           .weight = value});
    states_.push_back(state);
    const auto id = static_cast<std::uint32_t>(states_.size() - 1);
    if (params_.max_depth == 0 || state.path.size() < params_.max_depth) find_best(id);
    return id;
  }

  bool may_follow(const std::vector<std::uint32_t>& path, std::uint32_t feature) const {
    if (problem_.groups.empty() || path.empty() || std::ranges::count(path, feature) > 0)
      return true;
    return std::ranges::any_of(problem_.groups, [&](const std::set<std::uint32_t>& group) {
      return group.contains(feature) &&
             std::ranges::all_of(path, [&](std::uint32_t used) { return group.contains(used); });
    });
  }

  int direction(std::uint32_t feature) const {
    return problem_.directions.empty() ? 0 : problem_.directions[feature];
  }

  std::array<RowList, 2> divide(const RowList& rows, const Test& test) const {
    std::array<RowList, 2> sides;
    for (const std::size_t row : rows)
      sides[test.goes_left(problem_.value(row, test.feature)) ? 0 : 1].push_back(row);
    return sides;
  }

  ColumnMask allowed_columns(std::uint32_t id) const {
    const auto key = [&](Purpose purpose) {
      return random_key(params_.seed, round_, purpose)[draw_];
    };
    ColumnMask mask(layout_.columns.size(), 1);
    mask = sample_columns(layout_, mask, params_.colsample_bytree, key(Purpose::kTreeColumns));
    mask = sample_columns(layout_, mask, params_.colsample_bylevel,
                          key(Purpose::kLevelColumns)[states_[id].path.size()]);
    return sample_columns(layout_, mask, params_.colsample_bynode, key(Purpose::kNodeColumns)[id]);
  }

  // These list a column's tests in the order that settles ties.
  std::vector<Test> number_tests(const Column& column) const {
    const std::span<const float> cuts = layout_.cuts_of(column);
    std::vector<Test> tests;
    for (const float cut : cuts.first(cuts.size() - (column.bounded ? 0 : 1)))
      tests.push_back({column.feature, cut, false});
    for (std::size_t i = cuts.size() - 1; i > 0; --i)
      tests.push_back({column.feature, cuts[i - 1], true});
    tests.push_back({column.feature, std::numeric_limits<float>::lowest(), true});
    return tests;
  }

  std::vector<Test> category_tests(const Column& column, const RowList& rows) const {
    std::vector<Test> tests;
    if (column.bins < params_.max_cat_to_onehot || column.bins == 1) {
      for (const bool default_left : {true, false}) {
        for (std::uint32_t code = 0; code < column.bins; ++code)
          tests.push_back({column.feature, 0, default_left, {code}});
      }
      return tests;
    }
    std::map<std::uint32_t, GradientSum> sums;
    for (const std::size_t row : rows) {
      const float value = problem_.value(row, column.feature);
      if (!std::isnan(value) && gradients_[row].hessian > 0)
        sums[static_cast<std::uint32_t>(value)] += gradients_[row];
    }
    std::set<std::pair<double, std::uint32_t>> ordered;
    for (const auto& [code, total] : sums) ordered.emplace(rule_.weight(total), code);
    const auto add_runs = [&](auto next, const auto& end) {
      for (Test test{column.feature, 0, true}; next != end; ++next) {
        test.listed.insert(next->second);
        if (test.listed.size() < std::min(params_.max_cat_threshold, column.bins))
          tests.push_back(test);
      }
    };
    add_runs(ordered.begin(), ordered.end());
    add_runs(ordered.rbegin(), ordered.rend());
    return tests;
  }

  void find_best(std::uint32_t id) {
    State& state = states_[id];
    const SplitRule rule = rule_.within(state.limits);
    const GradientSum total = sum(state.rows);
    const ColumnMask allowed = allowed_columns(id);
    double best_score = rule.score(total);
    for (std::uint32_t feature = 0; feature < problem_.schema.features; ++feature) {
      const std::uint32_t index = layout_.column_of(feature);
      if (index == BinLayout::kNoColumn || allowed[index] == 0) continue;
      const Column& column = layout_.columns[index];
      if (!may_follow(state.path, column.feature)) continue;
      for (const Test& test :
           column.categorical ? category_tests(column, state.rows) : number_tests(column)) {
        GradientSum left;
        for (const std::size_t row : state.rows) {
          if (test.goes_left(problem_.value(row, test.feature))) left += gradients_[row];
        }
        const double score = rule.score(left) + rule.score(total - left);
        const double rise = rule.weight(total - left) - rule.weight(left);
        if (!rule.may_be_child(left) || !rule.may_be_child(total - left) || score <= best_score ||
            rise * direction(test.feature) < 0)
          continue;
        state.best = test;
        best_score = score;
      }
    }
    state.gain = best_score - rule.score(total);
  }

  void split(std::uint32_t id) {
    const auto [rows, path, limits, best, gain] = State(states_[id]);
    const SplitRule rule = rule_.within(limits);
    const std::array<RowList, 2> sides = divide(rows, best);
    std::array children = {State{sides[0], path, limits}, State{sides[1], path, limits}};
    for (State& child : children) child.path.push_back(best.feature);
    if (const int sign = direction(best.feature); sign != 0) {
      children[sign > 0 ? 0 : 1].limits.highest = children[sign > 0 ? 1 : 0].limits.lowest =
          (rule.weight(sum(sides[0])) + rule.weight(sum(sides[1]))) / 2;
    }
    const Node made{.left = add_leaf(children[0]),
                    .right = add_leaf(children[1]),
                    .feature = best.feature,
                    .value = best.threshold,
                    .default_left = best.default_left,
                    .categorical = !best.listed.empty(),
                    .first_category = static_cast<std::uint32_t>(tree_.categories.size()),
                    .category_count = static_cast<std::uint32_t>(best.listed.size()),
                    .gain = static_cast<float>(gain),
                    .cover = tree_.nodes[id].cover,
                    .weight = static_cast<float>(rule.weight(sum(rows))) + 0.0F};
    tree_.nodes[id] = made;
    tree_.categories.insert(tree_.categories.end(), best.listed.begin(), best.listed.end());
  }

  const Problem& problem_;
  const Params& params_;
  const BinLayout& layout_;
  std::size_t round_;
  std::size_t draw_;
  SplitRule rule_;
  std::vector<GradientSum> gradients_;
  Tree tree_;
  std::vector<State> states_;  // by node
};

std::vector<GradientPair> gradients(const Params& params, const Dataset& data,
                                    const SetTotals& totals, Scores<const float> margins,
                                    std::size_t output, std::span<const Spread> label_spreads) {
  const Form form = form_of(params.objective);
  const Labels labels = labels_of(data);
  ExactSum roots;
  for (std::size_t row = 0; row < margins.rows; ++row) {
    roots.add(std::sqrt(std::abs(double{margins.output(output)[row]} - labels.of(output)[row])) *
              data.weight(row));
  }
  const double root = roots.value() / totals.weight;
  std::vector spreads(label_spreads.begin(), label_spreads.end());
  if (needs_spreads(params.objective))
    spreads[output] = narrowed(static_cast<float>(root * root), spreads[output].kink);
  Loss loss = params.loss();
  loss.spreads = spreads.data();
  std::vector<GradientPair> pairs(margins.rows);
  std::vector<float> values(margins.outputs);
  for (std::size_t row = 0; row < margins.rows; ++row) {
    transform(gradient_link(form), margins.slice(row, 1), {values.data(), 1, values.size(), 1});
    pairs[row] = row_gradient(
        form, loss, {values[output], labels.of(output)[row], labels.upper_bounds()[row], output},
        data.weight(row));
  }
  return pairs;
}

}  // namespace

Model train_naively(const Problem& problem) {
  const std::size_t rows = problem.rows();
  const Params& params = problem.params;
  const TrainingData data = problem.share({0, rows});
  Group alone;
  ThreadPool pool(1);
  const SetTotals totals = sum_up(alone, data.sets[0], pool);
  const BinLayout layout =
      make_bin_layout(alone, data.sets[0], data.schema, totals, params.max_bin, pool);
  Model model;
  describe_training(model, params, data.schema, fit_base_score(alone, params, data, totals, pool));

  const std::vector<Spread> label_spreads =
      spreads_of_labels({alone, data.sets[0], totals, pool}, params, model.base_score);
  std::vector<float> margins;
  for (const float score : model.base_score)
    margins.insert(margins.end(), rows, base_margin(params.objective, score));
  for (std::size_t round = 0; round < problem.rounds; ++round) {
    const std::vector<float> before = margins;
    for (std::uint32_t output = 0; output < model.outputs(); ++output) {
      const auto pairs =
          gradients(params, data.sets[0], totals, {before.data(), rows, model.outputs(), rows},
                    output, label_spreads);
      for (std::size_t parallel = 0; parallel < params.num_parallel_tree; ++parallel) {
        NaiveTree tree(problem, layout, round, output, parallel,
                       parallel * model.outputs() + output, pairs);
        model.trees.push_back(tree.grow(&margins[output * rows]));
      }
    }
    model.round_starts.push_back(model.trees.size());
  }
  return model;
}

}  // namespace treering
