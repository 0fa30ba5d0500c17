#include "train/checkpoints/resume.h"

#include <algorithm>
#include <cmath>

#include "collective/agree.h"
#include "learn/tree/node_rule.h"
#include "train/checkpoints/checkpoint_fit.h"

namespace treering {
namespace {

// From a base score that is far off, these forms take hundreds of rounds to reach the labels.
bool needs_near_start(Form form) {
  return form == Form::kHuber || form == Form::kSquaredLog || form == Form::kSurvival;
}

// The gradients of these forms are bounded, so a step that was too long is soon taken back.
bool recovers_from_long_steps(Form form) {
  return form == Form::kLogistic || form == Form::kSoftmax;
}

bool differ_by_rounding(float a, float b) { return std::abs(a - b) <= 1e-3F * std::abs(b); }

bool has_leaf_beyond(const RoundRecord& record, float limit) {
  return std::ranges::any_of(record.trees, [&](const Tree& tree) {
    return std::ranges::any_of(tree.nodes, [&](const Node& node) {
      return node.is_leaf() && std::abs(node.value) > limit;
    });
  });
}

// A checkpoint may be from a release that had none of the guards in docs/objectives.md. Later
// rounds cannot make up for rounds that ran away there, so those must be trained again.
//
// Collective, also for ranks that found no checkpoint. Cuts `saved` short before the first round
// that ran away, or drops it if its base score was far off. Returns whether it did either.
bool drop_runaway_rounds(Group& group, const Params& params, const Trainer& trainer,
                         std::optional<SavedRun>& saved) {
  const Form form = form_of(params.objective);
  const bool suspect = saved && saved->may_have_run_away;
  if (needs_near_start(form) && group.allreduce_value(suspect ? 1 : 0, max_of<int>()) > 0) {
    const std::vector<float> scores = trainer.find_base_score(group);
    if (suspect && !std::ranges::equal(saved->header.plan.base_score, scores, differ_by_rounding)) {
      saved.reset();
      return true;
    }
  }
  if (!suspect || recovers_from_long_steps(form)) return false;
  std::vector<RoundRecord>& records = saved->records;
  const auto first = std::ranges::find_if(records, [&](const RoundRecord& record) {
    return has_leaf_beyond(record, step_limit_of(params).longest);
  });
  const bool ran_away = first != records.end();
  records.erase(first, records.end());
  return ran_away;
}

}  // namespace

std::uint64_t resume(Group& group, RoundStore& store, const std::vector<Setting>& identity,
                     const Params& params, Trainer& trainer, const RoundStore::Warn& warn) {
  std::optional<SavedRun> saved;
  check_together(group, [&] { saved = store.load(identity); });
  if (drop_runaway_rounds(group, params, trainer, saved)) {
    warn("runaway", fmt::format("warning: the checkpoint's release let the objective run away, so "
                                "the rounds from {} on are trained again",
                                trainer.first_round() + (saved ? saved->records.size() : 0)));
  }
  check_together(group, [&] {
    if (!saved) return;
    check_fit(*saved, params, trainer);
    trainer.restore(std::move(saved->header.plan));
    trainer.restore(std::move(saved->records), std::move(saved->header.custom_names));
  });
  return group.allreduce_value<std::uint64_t>(trainer.records().size(), max_of<std::uint64_t>());
}

}  // namespace treering
