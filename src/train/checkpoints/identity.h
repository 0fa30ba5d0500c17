#pragma once

#include "train/checkpoints/round_store.h"

namespace treering {

// Refuses the checkpoint in `place` if it was saved by a run with other data or parameters.
void require_identity(const std::vector<Setting>& saved, const std::vector<Setting>& ours,
                      const std::string& place);

}  // namespace treering
