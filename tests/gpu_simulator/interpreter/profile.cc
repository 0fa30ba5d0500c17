#include "gpu_simulator/interpreter/profile.h"

#include <algorithm>
#include <array>

#include "gpu_simulator/interpreter/opcode.h"

namespace gpu_simulator {
namespace {

using std::uint64_t;

constexpr uint64_t kBanks = 32;
constexpr uint64_t kBankBytes = 4;

// The addresses that one request has in one state space.
struct Request {
  std::array<uint64_t, kWarpSize> addresses;
  std::size_t lanes = 0;

  std::span<uint64_t> sorted() {
    std::sort(addresses.data(), addresses.data() + lanes);
    return {addresses.data(), lanes};
  }
};

// How many different units of `unit_bytes` the sorted addresses lie in.
uint64_t count_units(std::span<const uint64_t> addresses, uint64_t unit_bytes) {
  uint64_t units = 0;
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    if (i == 0 || addresses[i] / unit_bytes != addresses[i - 1] / unit_bytes) ++units;
  }
  return units;
}

void count_atomics(Atomics& atomics, std::span<const uint64_t> addresses) {
  if (addresses.empty()) return;
  ++atomics.requests;
  atomics.operations += addresses.size();
  atomics.address_conflicts += addresses.size() - count_units(addresses, 1);
}

uint64_t bank_conflicts(std::span<const uint64_t> addresses, uint64_t size) {
  const uint64_t words = size / kBankBytes;
  std::array<uint64_t, kBanks> visits{};
  for (const uint64_t address : addresses) {
    for (uint64_t word = 0; word < words; ++word) ++visits[(address / kBankBytes + word) % kBanks];
  }
  return std::ranges::max(visits) - (addresses.size() * words + kBanks - 1) / kBanks;
}

}  // namespace

void classify(Instruction& instruction, std::string_view opcode, std::size_t values) {
  Opcode parts(opcode);
  const std::string_view name = parts.name();
  if (name == "ld" || name == "st" || name == "atom" || name == "red") {
    instruction.cost = name == "ld" ? Cost::kLoad : Cost::kAtomic;
    if (name == "st") instruction.cost = Cost::kStore;
    const uint64_t bits = literal(parts.take_type().substr(1)).value_or(0);
    instruction.access_bytes = static_cast<std::uint8_t>(values * bits / 8);
  } else if (parts.take("f64") && name != "mov" && name != "selp") {
    const bool divides = name == "div" || name == "rcp" || name == "sqrt";
    instruction.cost = divides ? Cost::kDoubleDivision : Cost::kDouble;
  }
}

void Profile::count_steps(uint64_t steps, Mask lanes) {
  counts_.warp_instructions += steps;
  counts_.thread_instructions += steps * to_bits(std::popcount(lanes));
}

void Profile::count(const Instruction& instruction, const WarpState& warp, Mask lanes) {
  switch (instruction.cost) {
    case Cost::kNone: return;
    case Cost::kDoubleDivision:
      counts_.double_divisions += to_bits(std::popcount(lanes));
      [[fallthrough]];
    case Cost::kDouble: counts_.double_operations += to_bits(std::popcount(lanes)); return;
    default: count_access(instruction, warp, lanes);
  }
}

void Profile::count_access(const Instruction& instruction, const WarpState& warp, Mask lanes) {
  const std::vector<Variable>& variables = warp.around->program.variables;
  const Lanes& bases = warp.read(instruction.in[0]);
  Request global;
  Request shared;
  for_lanes(lanes, [&](unsigned lane) {
    const uint64_t address = (bases[lane] + instruction.offset) & address_bits(instruction.space);
    const uint64_t index = (address >> kVariableBits) - 1;
    const Space space = index < variables.size() ? variables[index].space : Space::kGlobal;
    if (space == Space::kGlobal) global.addresses[global.lanes++] = address;
    if (space == Space::kShared) shared.addresses[shared.lanes++] = address;
  });
  const uint64_t size = instruction.access_bytes;
  if (instruction.cost == Cost::kLoad) count_traffic(counts_.loads, loaded_, global.sorted(), size);
  if (instruction.cost == Cost::kStore) {
    count_traffic(counts_.stores, stored_, global.sorted(), size);
  }
  if (instruction.cost != Cost::kAtomic) return;
  count_atomics(counts_.global_atomics, global.sorted());
  count_atomics(counts_.shared_atomics, shared.sorted());
  counts_.shared_atomics.bank_conflicts += bank_conflicts(shared.sorted(), size);
}

// An access is aligned to its size, so it lies in one sector and two never overlap in part.
void Profile::count_traffic(Traffic& traffic, Touched& touched, std::span<uint64_t> addresses,
                            uint64_t size) {
  if (addresses.empty()) return;
  ++traffic.requests;
  traffic.useful_bytes += size * count_units(addresses, 1);
  traffic.sectors += count_units(addresses, kSectorBytes);
  for (const uint64_t address : addresses) {
    const auto bytes =
        static_cast<std::uint32_t>(((uint64_t{1} << size) - 1) << address % kSectorBytes);
    std::uint32_t& seen = touched[address / kSectorBytes];
    if (seen == 0) ++traffic.distinct_sectors;
    traffic.distinct_bytes += to_bits(std::popcount(bytes & ~seen));
    seen |= bytes;
  }
}

}  // namespace gpu_simulator
