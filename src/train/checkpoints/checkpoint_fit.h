#pragma once

// Whether a checkpoint that is sound in itself can serve the run that its identity names. Both
// refuse one that cannot.

#include <span>

#include "learn/trainer.h"

namespace treering {

// Reads this worker's training rows, which must still have their values.
void check_plan_fits(const Trainer::Plan& plan, const Params& params, const Model* start,
                     const TrainingData& data, ThreadPool& pool);

void check_records_fit(std::span<const RoundRecord> records, const Params& params,
                       std::size_t outputs, std::size_t scores);

}  // namespace treering
