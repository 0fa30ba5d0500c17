#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/system.h"
#include "scenario.h"

namespace treering::simulation {
namespace {

std::uint64_t number_from(const char* variable, const char* otherwise) {
  return std::stoull(environment_variable(variable).value_or(otherwise));
}

TEST(Simulation, EveryJobEndsWithRightResultsOrAnExcusedFailure) {
  const std::uint64_t first = number_from("TREERING_FIRST_SEED", "0");
  const std::uint64_t seeds = number_from("TREERING_SEEDS", "1000");
  std::size_t finished = 0;
  std::size_t faults = 0;
  std::size_t trained = 0;
  std::size_t flips = 0;
  std::size_t moves = 0;
  std::size_t largest = 0;
  for (std::uint64_t seed = first; seed < first + seeds; ++seed) {
    const Outcome outcome = run_scenario(seed);
    ASSERT_EQ(outcome.violation, "") << "TREERING_FIRST_SEED=" << seed << "\n" << outcome.trace;
    finished += outcome.finished ? 1 : 0;
    trained += outcome.trained ? 1 : 0;
    faults += outcome.faults;
    flips += outcome.flips;
    moves += outcome.moves;
    largest = std::max(largest, outcome.workers);
  }
  fmt::print(
      "{} jobs of up to {} workers, {} faults, {} flipped bits, {} moves, {} finished, {} "
      "trained\n",
      seeds, largest, faults, flips, moves, finished, trained);
  if (seeds < 1000) return;
  EXPECT_GT(finished, seeds * 9 / 10);
  EXPECT_GT(faults, seeds);
  EXPECT_GT(trained, seeds / 5);
  EXPECT_GT(flips, seeds / 10);
  EXPECT_GT(moves, seeds / 50);
  EXPECT_GT(largest, 40U);
}

TEST(Simulation, ASeedReplaysExactly) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    EXPECT_EQ(run_scenario(seed).trace, run_scenario(seed).trace);
  }
  EXPECT_NE(run_scenario(0).trace, run_scenario(1).trace);
}

}  // namespace
}  // namespace treering::simulation
