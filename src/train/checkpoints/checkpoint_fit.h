#pragma once

// Whether a checkpoint belongs to the run that would resume from it.

#include "learn/trainer.h"
#include "train/checkpoints/round_store.h"

namespace treering {

// Refuses the checkpoint in `place` if it was saved by a run with other data or parameters.
void require_identity(const std::vector<Setting>& saved, const std::vector<Setting>& ours,
                      const std::string& place);

// Refuses a checkpoint that is sound in itself, but cannot serve the run that its identity names.
// Unless the trainer has a plan, this reads its training rows, which must still have their values.
void check_fit(const SavedRun& saved, const Params& params, const Trainer& trainer);

}  // namespace treering
