#pragma once

// The bytes that stand for a round in every store. The first round's also hold the run's header.

#include "train/checkpoints/round_store.h"

namespace treering {

std::string encode_round(const RunHeader& header, std::span<const RoundRecord> rounds,
                         std::size_t index);

// Refuses rounds that break the schema or contradict each other, with only the cause as the
// message.
SavedRun decode_rounds(std::span<const std::string> rounds);

}  // namespace treering
