#include "train/checkpoints/resume.h"

#include "collective/agree.h"
#include "train/checkpoints/checkpoint_fit.h"
#include "train/checkpoints/checkpoint_runaway.h"

namespace treering {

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
