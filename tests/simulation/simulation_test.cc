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
  std::size_t largest = 0;
  for (std::uint64_t seed = first; seed < first + seeds; ++seed) {
    const Outcome outcome = run_scenario(seed);
    ASSERT_EQ(outcome.violation, "") << "TREERING_FIRST_SEED=" << seed << "\n" << outcome.trace;
    finished += outcome.finished ? 1 : 0;
    faults += outcome.faults;
    largest = std::max(largest, outcome.workers);
  }
  std::cout << seeds << " jobs of up to " << largest << " workers, " << faults << " faults, "
            << finished << " finished\n";
  if (seeds < 1000) return;
  EXPECT_GT(finished, seeds * 9 / 10);
  EXPECT_GT(faults, seeds);
  EXPECT_GT(largest, 60U);
}

TEST(Simulation, ASeedReplaysExactly) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    EXPECT_EQ(run_scenario(seed).trace, run_scenario(seed).trace);
  }
  EXPECT_NE(run_scenario(0).trace, run_scenario(1).trace);
}

bool is_caught(const Planner& planner) {
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    if (!run_scenario(seed, planner).violation.empty()) return true;
  }
  return false;
}

TEST(Simulation, CatchesARecoveryThatForgetsTheLog) {
  EXPECT_TRUE(is_caught([](std::span<const Position> positions) {
    RecoveryPlan plan = plan_recovery(positions);
    plan.first_call = positions[plan.source].calls;
    return plan;
  }));
}

// It shows only if a break falls between two ranks' ends of a checkpoint.
TEST(Simulation, CatchesARecoveryThatOverlooksStagedCheckpoints) {
  EXPECT_TRUE(is_caught([](std::span<const Position> positions) {
    std::vector<Position> seen(positions.begin(), positions.end());
    for (Position& position : seen) position.staged = false;
    return plan_recovery(seen);
  }));
}

}  // namespace
}  // namespace treering::simulation
