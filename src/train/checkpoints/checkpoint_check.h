#pragma once

#include "train/checkpoints/round_store.h"

namespace treering {

// Refuses a run whose parts contradict each other, with only the cause as the message. A checksum
// finds torn files, but not a faulty writer, and devices index with these numbers unchecked.
void check_saved_run(const SavedRun& saved);

}  // namespace treering
