#pragma once

#include "learn/trainer.h"
#include "train/checkpoints/round_store.h"

namespace treering {

// Refuses a checkpoint that is sound in itself, but cannot serve the run that its identity names.
// Unless the trainer has a plan, this reads its training rows, which must still have their values.
void check_fit(const SavedRun& saved, const Params& params, const Trainer& trainer);

}  // namespace treering
