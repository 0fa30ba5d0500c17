#pragma once

// A job and its faults, simulated from a seed. The Tracker, Membership, History and plan_recovery
// are the product's own; processes, links and time are made up.

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "collective/history.h"

namespace treering::simulation {

using Planner = std::function<RecoveryPlan(std::span<const Position>)>;

struct Outcome {
  std::string violation;  // a wrong result, a hang, or a failure that the faults do not excuse
  bool finished = false;
  std::size_t workers = 0;
  std::size_t faults = 0;
  std::string trace;
};

Outcome run_scenario(std::uint64_t seed, const Planner& planner = plan_recovery);

}  // namespace treering::simulation
