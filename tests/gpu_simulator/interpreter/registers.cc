#include "gpu_simulator/interpreter/registers.h"

namespace gpu_simulator {
namespace {

struct Life {
  bool seen = false;
  bool brief = false;  // always written first, and used in one run only
  std::size_t run = 0;
  std::size_t last = 0;
  Slot slot = kNoSlot;
};

// Calls `visit(slot, written)` for the registers that are read, and then for those written.
template <class Visit>
void for_registers(Instruction& instruction, Visit visit) {
  const auto offer = [&](Slot& slot, bool written) {
    if (slot < kConstant) visit(slot, written);
  };
  offer(instruction.guard, false);
  offer(instruction.members, false);
  for (Slot& slot : instruction.in) offer(slot, false);
  for (Slot& slot : instruction.out) offer(slot, true);
}

// A run can be left anywhere, but entered only at its top.
std::vector<Life> find_lives(Program& program) {
  std::vector<bool> entered(program.instructions.size());
  for (const Instruction& instruction : program.instructions) {
    if (instruction.flow == Flow::kBranch) entered[instruction.target] = true;
  }
  std::vector<Life> lives(program.registers);
  std::size_t run = 0;
  for (std::size_t at = 0; at < program.instructions.size(); ++at) {
    if (entered[at]) ++run;
    Instruction& instruction = program.instructions[at];
    for_registers(instruction, [&](Slot slot, bool written) {
      Life& life = lives[slot];
      if (!life.seen) life = {true, written && instruction.guard == kNoSlot, run};
      if (life.run != run) life.brief = false;
      life.last = at;
    });
  }
  return lives;
}

}  // namespace

void share_registers(Program& program) {
  std::vector<Life> lives = find_lives(program);
  Slot slots = 0;
  std::vector<Slot> spare;
  std::vector<Slot> ending;
  for (std::size_t at = 0; at < program.instructions.size(); ++at) {
    for_registers(program.instructions[at], [&](Slot& slot, bool /*written*/) {
      Life& life = lives[slot];
      if (life.slot == kNoSlot && life.brief && !spare.empty()) {
        life.slot = spare.back();
        spare.pop_back();
      }
      if (life.slot == kNoSlot) life.slot = slots++;
      slot = life.slot;
      if (life.last == at && std::exchange(life.brief, false)) ending.push_back(slot);
    });
    spare.insert(spare.end(), ending.begin(), ending.end());
    ending.clear();
  }
  for (auto& [special, slot] : program.specials) slot = lives[slot].slot;
  program.registers = slots;
}

}  // namespace gpu_simulator
