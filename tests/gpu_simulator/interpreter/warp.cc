#include "gpu_simulator/interpreter/warp.h"

#include <algorithm>

#include "gpu_simulator/base/fault.h"
#include "gpu_simulator/interpreter/profile.h"

namespace gpu_simulator {

void Warp::start(const WarpState& state, Mask lanes) {
  state_ = state;
  current_ = code_ = state.around->program.instructions.data();
  started_ = alive_ = lanes;
  paths_.assign(1, {0, lanes});
}

void Warp::add(Path path) {
  if (path.lanes == 0) return;
  const auto place = std::ranges::lower_bound(paths_, path.at, {}, &Path::at);
  if (place != paths_.end() && place->at == path.at) {
    *place = {path.at, place->lanes | path.lanes};
  } else {
    paths_.insert(place, path);
  }
}

Mask Warp::guarded(const Instruction& instruction, Mask lanes) const {
  if (instruction.guard == kNoSlot) return lanes;
  const Mask holds = state_.where(instruction.guard);
  return lanes & (instruction.guard_negated ? ~holds : holds);
}

Mask Warp::missing_members(const Instruction& instruction, Mask lanes) {
  const Lanes& members = state_.read(instruction.members);
  if (instruction.members >= kConstant && from_bits<Mask>(members[0]) == kAllLanes) {
    return alive_ & ~lanes;
  }
  Mask wanted = 0;
  for_lanes(lanes, [&](unsigned lane) {
    const Mask mask = from_bits<Mask>(members[lane]);
    wanted |= mask;
    if (has_lane(mask, lane)) return;
    state_.blamed_lane = lane;
    fail(cudaErrorIllegalInstruction, "the thread is not in its own mask, {:#x}", mask);
  });
  return wanted & alive_ & ~lanes;
}

// Runs until the steps are used up, or `meeting`, where another path stands. If an instruction
// diverts some lanes before that, it stops there and returns them.
Mask Warp::run_straight(Path& path, std::uint32_t meeting, Turn& turn) {
  Profile* const profile = state_.around->profile;
  for (; turn.steps != 0 && path.at != meeting; ++path.at) {
    --turn.steps;
    const Instruction& instruction = *(current_ = code_ + path.at);
    const Mask lanes = guarded(instruction, path.lanes);
    if (lanes == 0) continue;
    if (instruction.flow == Flow::kStore) {
      at_store_ = turn.stops_at_store && !at_store_;
      if (at_store_) {
        ++turn.steps;
        return lanes;
      }
    } else if (instruction.flow != Flow::kNext) {
      if (instruction.flow != Flow::kWarpWide) return lanes;
      if (missing_members(instruction, lanes) != 0) return lanes;
      if (instruction.run == nullptr) continue;
    }
    if (profile != nullptr) [[unlikely]] {
      profile->count(instruction, state_, lanes);
    }
    instruction.run(instruction, state_, lanes);
  }
  return 0;
}

void Warp::divert(Path path, Mask lanes) {
  const Instruction& instruction = code_[path.at];
  add({path.at + 1, path.lanes & ~lanes});
  if (instruction.flow == Flow::kBranch) {
    add({instruction.target, lanes});
  } else if (instruction.flow == Flow::kSleep) {
    add({path.at + 1, lanes});
  } else if (instruction.flow == Flow::kExit) {
    alive_ &= ~lanes;
    for (Path& other : paths_) other.waiting = false;  // it may have waited for these
  } else {
    add({path.at, lanes, true});
  }
}

// Lanes may meet at different calls of __syncwarp.
bool Warp::release_warp_barriers() {
  const auto at_warp_barrier = [&](const Path& path) {
    return code_[path.at].flow == Flow::kWarpWide && code_[path.at].run == nullptr;
  };
  Mask arrived = 0;
  for (const Path& path : paths_) arrived |= at_warp_barrier(path) ? path.lanes : 0;
  bool released = false;
  for (const Path& path : std::exchange(paths_, {})) {
    const bool complete =
        at_warp_barrier(path) && (missing_members(code_[path.at], path.lanes) & ~arrived) == 0;
    add(complete ? Path{path.at + 1, path.lanes} : path);
    released |= complete;
  }
  return released;
}

Stop Warp::stop_waiting() {
  if (paths_.empty()) return Stop::kFinished;
  current_ = code_ + paths_[0].at;
  if (paths_.size() == 1) return Stop::kAtBarrier;
  if (release_warp_barriers()) return Stop::kTurnOver;
  state_.blamed_lane = first_lane(paths_[0].lanes);
  fail(cudaErrorLaunchFailure, "divergent barrier: thread {} of the block waits at another, '{}'",
       state_.first_thread + first_lane(paths_[1].lanes), code_[paths_[1].at].text);
}

Stop Warp::run(Turn& turn, std::uint64_t& thread_instructions) {
  while (turn.steps != 0) {
    const auto ready = std::ranges::find(paths_, false, &Path::waiting);
    if (ready == paths_.end()) return stop_waiting();
    Path path = *ready;
    const auto next = paths_.erase(ready);
    const std::uint32_t before = turn.steps;
    state_.blamed_lane = first_lane(path.lanes);
    const Mask diverted = run_straight(path, next == paths_.end() ? ~0U : next->at, turn);
    thread_instructions += std::uint64_t{before - turn.steps} * to_bits(std::popcount(path.lanes));
    if (Profile* const profile = state_.around->profile) {
      profile->count_steps(before - turn.steps, path.lanes);
    }
    if (diverted == 0) {
      add(path);
      continue;
    }
    if (current_->flow == Flow::kStore) {
      add(path);
      return Stop::kAtStore;
    }
    divert(path, diverted);
    if (current_->flow == Flow::kSleep) return Stop::kSleeping;
  }
  return Stop::kTurnOver;
}

}  // namespace gpu_simulator
