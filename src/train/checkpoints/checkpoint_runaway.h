#pragma once

// A checkpoint may be from a release that had none of the guards in docs/objectives.md. Later
// rounds cannot make up for rounds that ran away there, so those must be trained again.

#include <optional>

#include "learn/trainer.h"
#include "train/checkpoints/round_store.h"

namespace treering {

// Collective, also for ranks that found no checkpoint. Cuts `saved` short before the first round
// that ran away, or drops it if its base score was far off. Returns whether it did either.
bool drop_runaway_rounds(Group& group, const Params& params, const Trainer& trainer,
                         std::optional<SavedRun>& saved);

}  // namespace treering
