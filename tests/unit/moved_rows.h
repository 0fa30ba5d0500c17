#pragma once

#include <random>

#include "learn/trainer.h"
#include "unit/problem.h"

namespace treering {

// Trains on all of a problem's rows, and returns the records' bytes. Unless `seed` is 0, the
// trainer gives up a random stretch of each set before each later round, and gets it back as
// values.
inline Bytes train_while_moving_rows(Trainer& trainer, Group& alone, const Problem& problem,
                                     std::uint32_t seed) {
  std::mt19937 random(seed);
  trainer.synchronise(alone);
  trainer.boost(alone);
  while (trainer.records().size() < problem.rounds) {
    if (seed != 0) {
      const std::size_t first = random() % problem.rows();
      const Stretch moved{first, 1 + random() % (problem.rows() - first)};
      const Dataset rows = rows_in(problem.share({0, problem.rows()}).sets[0], moved);
      const Trainer::SetChange change{without({{0, problem.rows()}}, {moved}), {rows}};
      trainer.move_rows({change, change});
      trainer.synchronise(alone);
    }
    trainer.boost(alone);
  }
  return encode(std::vector(trainer.records().begin(), trainer.records().end()));
}

}  // namespace treering
