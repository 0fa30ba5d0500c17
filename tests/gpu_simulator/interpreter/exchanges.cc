// Instructions in which the lanes of a warp see each other's values. Each gathers its inputs
// before it writes, since an output may be an input too.

#include "gpu_simulator/interpreter/instructions.h"
#include "gpu_simulator/interpreter/warp_state.h"

namespace gpu_simulator {
namespace {

enum class Direction : std::uint8_t { kUp, kDown, kButterfly, kIndex };

Mask partners(const Instruction& instruction, const WarpState& warp, Mask mask, unsigned lane) {
  return mask & from_bits<Mask>(warp.read(instruction.members)[lane]);
}

template <Direction kDirection>
void shuffle(const Instruction& instruction, WarpState& warp, Mask mask) {
  const Lanes values = warp.read(instruction.in[0]);
  const Lanes& distances = warp.read(instruction.in[1]);
  const Lanes& bounds = warp.read(instruction.in[2]);
  for_lanes(mask, [&](unsigned lane) {
    const int self = static_cast<int>(lane);
    const int distance = static_cast<int>(distances[lane] & 31);
    const int segment = static_cast<int>(bounds[lane] >> 8 & 31);
    const int limit = (self & segment) | (static_cast<int>(bounds[lane] & 31) & ~segment);
    int source = (self & segment) | (distance & ~segment);
    if (kDirection == Direction::kUp) source = self - distance;
    if (kDirection == Direction::kDown) source = self + distance;
    if (kDirection == Direction::kButterfly) source = self ^ distance;
    const bool inside = kDirection == Direction::kUp ? source >= limit : source <= limit;
    const unsigned from = inside ? static_cast<unsigned>(source) : lane;
    // CUB reads absent lanes and ignores what it gets, so that is garbage and no fault.
    const bool present = has_lane(partners(instruction, warp, mask, lane), from);
    warp.registers[instruction.out[0]][lane] =
        present ? values[from] : warp.around->chance.below(kAllLanes);
    if (instruction.out[1] != kNoSlot) warp.registers[instruction.out[1]][lane] = to_bits(inside);
  });
}

// `Decide` gives the result from the lanes that say yes and the lanes that take part.
template <class Decide>
Handler vote(Decide /*decide*/) {
  return [](const Instruction& instruction, WarpState& warp, Mask mask) {
    const Mask yes = warp.where(instruction.in[0]);
    for_lanes(mask, [&](unsigned lane) {
      const Mask voters = partners(instruction, warp, mask, lane);
      warp.registers[instruction.out[0]][lane] = to_bits(Decide{}(yes & voters, voters));
    });
  };
}

template <class T>
void match(const Instruction& instruction, WarpState& warp, Mask mask) {
  const Lanes values = warp.read(instruction.in[0]);
  for_lanes(mask, [&](unsigned lane) {
    Mask same = 0;
    for_lanes(partners(instruction, warp, mask, lane), [&](unsigned other) {
      if (from_bits<T>(values[other]) == from_bits<T>(values[lane])) same |= 1U << other;
    });
    warp.registers[instruction.out[0]][lane] = same;
  });
}

template <class T, class Combine>
Handler reduce(Combine /*combine*/) {
  return [](const Instruction& instruction, WarpState& warp, Mask mask) {
    const Lanes& values = warp.read(instruction.in[0]);
    while (mask != 0) {
      const Mask group = partners(instruction, warp, mask, first_lane(mask));
      T result = from_bits<T>(values[first_lane(group)]);
      for_lanes(group & (group - 1),
                [&](unsigned lane) { result = Combine{}(result, from_bits<T>(values[lane])); });
      for_lanes(group,
                [&](unsigned lane) { warp.registers[instruction.out[0]][lane] = to_bits(result); });
      mask &= ~group;
    }
  };
}

template <class T>
Handler reduction(Opcode& opcode) {
  if (opcode.take("add")) return reduce<T>([](T a, T b) { return T(to_bits(a) + to_bits(b)); });
  if (opcode.take("min")) return reduce<T>([](T a, T b) { return std::min(a, b); });
  if (opcode.take("max")) return reduce<T>([](T a, T b) { return std::max(a, b); });
  if (opcode.take("and")) return reduce<T>([](T a, T b) { return a & b; });
  if (opcode.take("or")) return reduce<T>([](T a, T b) { return a | b; });
  if (opcode.take("xor")) return reduce<T>([](T a, T b) { return a ^ b; });
  return nullptr;
}

void active_mask(const Instruction& instruction, WarpState& warp, Mask mask) {
  for_lanes(mask, [&](unsigned lane) { warp.registers[instruction.out[0]][lane] = mask; });
}

Handler choose_shuffle(Opcode& opcode) {
  if (opcode.take("up")) return shuffle<Direction::kUp>;
  if (opcode.take("down")) return shuffle<Direction::kDown>;
  if (opcode.take("bfly")) return shuffle<Direction::kButterfly>;
  return opcode.take("idx") ? shuffle<Direction::kIndex> : nullptr;
}

Handler choose_vote(Opcode& opcode) {
  if (opcode.take("ballot")) return vote([](Mask yes, Mask) { return yes; });
  if (opcode.take("any")) return vote([](Mask yes, Mask) { return yes != 0; });
  if (opcode.take("all")) return vote([](Mask yes, Mask all) { return yes == all; });
  return nullptr;
}

}  // namespace

Handler warp_instruction(Opcode& opcode) {
  const std::string_view name = opcode.name();
  const std::string_view type = opcode.take_type();
  if (name == "activemask") return active_mask;
  if (!opcode.take("sync")) return nullptr;
  if (name == "shfl") return choose_shuffle(opcode);
  if (name == "vote") return choose_vote(opcode);
  if (name == "redux") return for_word(type, [&]<class T>(T) { return reduction<T>(opcode); });
  if (name != "match" || !opcode.take("any")) return nullptr;
  return for_word(type, []<class T>(T) -> Handler { return match<T>; });
}

}  // namespace gpu_simulator
