#include "gpu_simulator/interpreter/scheduler.h"

#include "base/float_mode.h"

namespace gpu_simulator {

void Scheduler::run(const Surroundings& around, const Launch& launch) {
  const treering::StandardFloatMode mode;  // a device knows nothing of its host's
  const std::uint64_t count = volume(launch.grid);
  std::uint64_t started = 0;
  std::vector<Block*> running;
  for (Block& block : blocks_) {
    if (started == count) break;
    block.start(around, launch, started++);
    running.push_back(&block);
  }
  while (!running.empty()) {
    Block*& block = running[around.chance.below(running.size())];
    if (!block->run(thread_instructions_)) continue;
    if (started < count) {
      block->start(around, launch, started++);
    } else {
      block = running.back();
      running.pop_back();
    }
  }
}

}  // namespace gpu_simulator
