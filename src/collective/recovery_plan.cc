#include <algorithm>

#include "collective/history.h"

namespace treering {
namespace {

// Whoever passed a checkpoint's barrier knows that all had staged it.
bool holds(const Position& position, std::uint64_t version) {
  return position.version == version || (position.staged && position.version + 1 == version);
}

void plan_locals(RecoveryPlan& plan, std::span<const Position> positions) {
  const std::size_t size = positions.size();
  for (std::size_t owner = 0; owner < size; ++owner) {
    std::vector<std::size_t> holders;
    const std::size_t keepers = std::min(kReplicas + 1, size);
    for (std::size_t hops = 0; hops < keepers; ++hops) {
      const std::size_t rank = (owner + hops) % size;
      if (holds(positions[rank], plan.version)) holders.push_back(rank);
    }
    if (holders.empty()) {
      plan.failure = fmt::format(
          "the local state of rank {} at checkpoint {} is lost, as ranks {} and {}, which held its "
          "copies, were lost with it\n  next: start the job again",
          owner, plan.version, (owner + 1) % size, (owner + 2) % size);
      return;
    }
    if (holders.size() < keepers) plan.local_sources[owner] = holders.front();
  }
}

}  // namespace

RecoveryPlan plan_recovery(std::span<const Position> positions) {
  const auto progress = [](const Position& p) {
    return std::tie(p.version, p.set_up_calls, p.calls);
  };
  const Position& foremost = *std::ranges::max_element(positions, {}, progress);
  RecoveryPlan plan{.version = foremost.version,
                    .source = static_cast<std::size_t>(&foremost - positions.data()),
                    .first_set_up_call = foremost.set_up_calls,
                    .first_call = foremost.calls};
  for (const Position& position : positions) {
    if (position.set_up_dropped || (position.log_dropped && position.version == plan.version)) {
      return {.failure = std::string(kNoLog)};
    }
    plan.needs_parcel |= progress(position) != progress(foremost);
    plan.with_checkpoint |= !holds(position, plan.version);
    plan.first_set_up_call = std::min(plan.first_set_up_call, position.set_up_calls);
    plan.first_call =
        std::min(plan.first_call, position.version == plan.version ? position.calls : 0);
  }
  if (foremost.has_locals) plan_locals(plan, positions);
  return plan;
}

}  // namespace treering
