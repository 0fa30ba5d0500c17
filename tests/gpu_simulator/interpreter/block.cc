#include "gpu_simulator/interpreter/block.h"

#include <algorithm>

#include "gpu_simulator/base/fault.h"

namespace gpu_simulator {
namespace {

constexpr std::uint32_t kLongestTurn = 256;  // in instructions
constexpr std::uint32_t kMostTurns = 256;    // before another block runs

bool is_dynamic(const Variable& variable) {
  return variable.space == Space::kShared && variable.size == 0;
}

auto special_values(const Launch& launch, uint3 block, uint3 thread, unsigned index) {
  const unsigned lane = index % kWarpSize;
  const Mask self = 1U << lane;
  const Mask below = self - 1;
  return std::array<unsigned, kSpecialNames.size()>{
      thread.x,       thread.y,
      thread.z,       launch.block.x,
      launch.block.y, launch.block.z,
      block.x,        block.y,
      block.z,        launch.grid.x,
      launch.grid.y,  launch.grid.z,
      lane,           index / kWarpSize,
      self,           below,
      below | self,   ~(below | self),
      ~below,         static_cast<unsigned>(launch.dynamic_shared)};
}

}  // namespace

void Block::start(const Surroundings& around, const Launch& launch, std::uint64_t index) {
  around_ = &around;
  launch_ = &launch;
  position_ = position(index, launch.grid);
  steps_ = 0;
  place_variables();
  const Program& program = around.program;
  const auto threads = static_cast<unsigned>(volume(launch.block));
  warps_.resize((threads + kWarpSize - 1) / kWarpSize);
  registers_.resize(std::max(registers_.size(), warps_.size() * program.registers));
  running_.clear();
  for (unsigned i = 0; i < warps_.size(); ++i) {
    WarpState state{&around, program.constants.data(), registers_.data() + i * program.registers,
                    variables_, i * kWarpSize};
    set_specials(state);
    warps_[i].start(state, kAllLanes >> (kWarpSize - std::min(kWarpSize, threads - i * kWarpSize)));
    running_.push_back(&warps_[i]);
  }
}

void Block::place_variables() {
  const std::vector<Variable>& variables = around_->program.variables;
  const auto extent = [&](const Variable& variable) {
    return variable.size * (variable.space == Space::kLocal ? volume(launch_->block) : 1);
  };
  std::size_t total = launch_->dynamic_shared;
  for (const Variable& variable : variables) total += extent(variable);
  bytes_.resize(std::max(bytes_.size(), total));
  around_->chance.scramble({bytes_.data(), total});

  variables_.clear();
  std::byte* next = bytes_.data() + launch_->dynamic_shared;
  for (std::size_t i = 0; i < variables.size(); ++i) {
    const Variable& variable = variables[i];
    Region region{variable_address(i, variable), variable.size, next};
    if (is_dynamic(variable)) {  // all such arrays are the same bytes
      region = {region.address, launch_->dynamic_shared, bytes_.data()};
    } else if (variable.space == Space::kLocal) {
      region.thread_stride = variable.size;
    } else if (variable.space == Space::kParam) {
      std::ranges::copy(launch_->arguments[i], next);
    } else if (variable.space != Space::kShared) {
      std::fill(std::ranges::copy(variable.initial, next).out, next + variable.size, std::byte{0});
    }
    variables_.push_back(region);
    next += extent(variable);
  }
}

void Block::set_specials(WarpState& state) const {
  const dim3 size = launch_->block;
  uint3 thread = position(state.first_thread, size);
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    const auto values = special_values(*launch_, position_, thread, state.first_thread + lane);
    for (const auto& [special, slot] : around_->program.specials) {
      state.registers[slot][lane] = values[special];
    }
    if (++thread.x == size.x) thread = {0, thread.y + 1, thread.z};
    if (thread.y == size.y) thread = {0, 0, thread.z + 1};
  }
}

// Called when no warp can run. Returns false if that is because all have finished.
bool Block::pass_barrier() {
  const auto waiting = std::ranges::find_if(warps_, &Warp::alive);
  if (waiting == warps_.end()) return false;
  blamed_ = &*waiting;
  blamed_->state().blamed_lane = first_lane(blamed_->alive());
  const Instruction& barrier = blamed_->instruction();
  for (Warp& warp : warps_) {
    const unsigned first = warp.state().first_thread;
    if (warp.exited() != 0) {
      fail(cudaErrorLaunchFailure, "divergent barrier: thread {} of the block returned without it",
           first + first_lane(warp.exited()));
    }
    if (&warp.instruction() != &barrier) {
      fail(cudaErrorLaunchFailure, "divergent barrier: thread {} of the block waits at another",
           first);
    }
    warp.pass_barrier();
    running_.push_back(&warp);
  }
  if (barrier.vote != BarrierVote::kNone) count_votes(barrier);
  return true;
}

void Block::count_votes(const Instruction& barrier) {
  std::uint64_t result = 0;
  for (Warp& warp : warps_) {
    result += to_bits(std::popcount(warp.state().where(barrier.in[0]) & warp.alive()));
  }
  if (barrier.vote == BarrierVote::kAll) result = to_bits(result == volume(launch_->block));
  if (barrier.vote == BarrierVote::kAny) result = to_bits(result != 0);
  for (Warp& warp : warps_) warp.state().registers[barrier.out[0]].fill(result);
}

bool Block::run(std::uint64_t& thread_instructions) try {
  Chance& chance = around_->chance;
  // Others then run between a load and its store, so that even one missing atomic loses a count.
  const bool stops_at_stores = chance.below(2) == 0;
  for (std::uint32_t turns = 1 + chance.below(kMostTurns); turns != 0; --turns) {
    if (running_.empty() && !pass_barrier()) return true;
    Warp*& warp = running_[chance.below(running_.size())];
    blamed_ = warp;
    // Short turns mix warps finely, and long ones let a warp run far ahead.
    const std::uint32_t steps = 1 + chance.below(chance.below(4) == 0 ? 4 : kLongestTurn);
    Turn turn{steps, stops_at_stores};
    const Stop stop = warp->run(turn, thread_instructions);
    steps_ += steps - turn.steps;
    if (stop == Stop::kAtBarrier || stop == Stop::kFinished) {
      warp = running_.back();
      running_.pop_back();
    } else if (steps_ > launch_->step_limit) {
      fail(cudaErrorLaunchTimeout, "the block has not finished in {} steps", launch_->step_limit);
    }
    if (stop == Stop::kSleeping) break;
    if (stop == Stop::kAtStore && warp->instruction().space != Space::kShared) break;
  }
  return false;
} catch (const Fault& fault) {
  const WarpState& state = blamed_->state();
  const uint3 thread = position(state.first_thread + state.blamed_lane, launch_->block);
  fail(fault.code, "{}\n  in block ({}, {}, {}), thread ({}, {}, {}), at '{}'", fault.what(),
       position_.x, position_.y, position_.z, thread.x, thread.y, thread.z,
       blamed_->instruction().text);
}

}  // namespace gpu_simulator
