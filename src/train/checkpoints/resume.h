#pragma once

#include "learn/trainer.h"
#include "train/checkpoints/round_store.h"

namespace treering {

// Collective, before the trainer's first `synchronise`. Gives each rank's trainer the rounds in its
// own store, since the ranks need not share one. Refuses rounds that do not suit the run. Returns
// the most rounds that any rank's trainer now holds. With several stores, call it for each.
std::uint64_t resume(Group& group, RoundStore& store, const std::vector<Setting>& identity,
                     const Params& params, Trainer& trainer, const RoundStore::Warn& warn);

}  // namespace treering
