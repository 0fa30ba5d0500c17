// Loads, stores and atomics. Every lane's address is checked.

#include <cstring>

#include "gpu_simulator/base/fault.h"
#include "gpu_simulator/interpreter/instructions.h"
#include "gpu_simulator/interpreter/warp_state.h"

namespace gpu_simulator {
namespace {

using std::uint64_t;

bool reaches(Space instruction, Space variable) {
  return instruction == Space::kGeneric || instruction == variable;
}

Region find_variable(const WarpState& warp, std::size_t index, Space space, uint64_t address,
                     std::size_t size, bool writes) {
  const Variable& variable = warp.around->program.variables[index];
  const Region& region = warp.variables[index];
  const uint64_t offset = address - region.address;
  if (!reaches(space, variable.space)) {
    fail(cudaErrorInvalidAddressSpace, "{:#x} is in {} memory, not in {} memory", address,
         name_of(variable.space), name_of(space));
  }
  if (offset >= region.size || size > region.size - offset) {
    fail(cudaErrorIllegalAddress,
         "{} bytes are out of bounds, at offset {} of {} bytes of {} memory", size,
         static_cast<std::int64_t>(offset), region.size, name_of(variable.space));
  }
  if (writes && variable.space != Space::kShared && variable.space != Space::kLocal) {
    unsupported("writing to the {} variable {}", name_of(variable.space), variable.name);
  }
  return region;
}

[[gnu::noinline]] Region find_region(WarpState& warp, unsigned lane, Space space, uint64_t address,
                                     std::size_t size, bool writes) {
  warp.blamed_lane = lane;
  if (address % size != 0) {
    fail(cudaErrorMisalignedAddress, "{} bytes at {:#x} are misaligned", size, address);
  }
  const uint64_t index = (address >> kVariableBits) - 1;
  if (index < warp.variables.size()) {
    return find_variable(warp, index, space, address, size, writes);
  }
  if (!reaches(space, Space::kGlobal)) {
    fail(cudaErrorIllegalAddress, "{:#x} is far out of bounds of {} memory", address,
         name_of(space));
  }
  const Allocation& allocation = warp.around->memory.access(warp.around->device, address, size);
  return {allocation.address, allocation.size, allocation.data, 0, allocation.device == kHost};
}

// Finds each lane's bytes. Lanes mostly share a region, so it looks up only those that do not.
template <std::size_t kSize, bool kReads, bool kWrites>
class Locator {
 public:
  Locator(const Instruction& instruction, WarpState& warp)
      : warp_(warp),
        bases_(warp.read(instruction.in[0])),
        offset_(instruction.offset),
        significant_(address_bits(instruction.space)),
        space_(instruction.space) {}

  std::byte* operator()(unsigned lane) {
    const uint64_t address = (bases_[lane] + offset_) & significant_;
    if (address - begin_ >= starts_ || address % kSize != 0) [[unlikely]] {
      const Region region = find_region(warp_, lane, space_, address, kSize, kWrites);
      begin_ = region.address;
      starts_ = region.size - kSize + 1;
      stride_ = region.thread_stride;
      data_ = region.data + warp_.first_thread * stride_;
      if (region.on_host) {
        starts_ = 0;  // so the next lane is counted too
        if (kReads) warp_.around->counters.bytes_to_device += kSize;
        if (kWrites) warp_.around->counters.bytes_to_host += kSize;
      }
    }
    return data_ + (address - begin_) + lane * stride_;
  }

 private:
  WarpState& warp_;
  const Lanes& bases_;
  uint64_t offset_;
  uint64_t significant_;
  Space space_;
  uint64_t begin_ = 0;
  uint64_t starts_ = 0;  // how many addresses an access may start at
  std::size_t stride_ = 0;
  std::byte* data_ = nullptr;
};

template <class T>
T read(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

template <class T>
void write(std::byte* at, T value) {
  std::memcpy(at, &value, sizeof value);
}

template <class T, std::size_t kCount>
void load(const Instruction& instruction, WarpState& warp, Mask mask) {
  Locator<sizeof(T) * kCount, true, false> locate(instruction, warp);
  std::array<uint64_t*, kCount> out{};
  for (std::size_t i = 0; i < kCount; ++i) out[i] = warp.registers[instruction.out[i]].data();
  for_lanes(mask, [&](unsigned lane) {
    const std::byte* const at = locate(lane);
    for (std::size_t i = 0; i < kCount; ++i) out[i][lane] = to_bits(read<T>(at + i * sizeof(T)));
  });
}

template <class T, std::size_t kCount>
void store(const Instruction& instruction, WarpState& warp, Mask mask) {
  Locator<sizeof(T) * kCount, false, true> locate(instruction, warp);
  std::array<const uint64_t*, kCount> in{};
  for (std::size_t i = 0; i < kCount; ++i) in[i] = warp.read(instruction.in[i + 1]).data();
  for_lanes(mask, [&](unsigned lane) {
    std::byte* const at = locate(lane);
    for (std::size_t i = 0; i < kCount; ++i) write(at + i * sizeof(T), from_bits<T>(in[i][lane]));
  });
}

// `Update` gives the new value from the old one and two operands.
template <class T, class Update>
Handler atomic(Update /*update*/) {
  return [](const Instruction& instruction, WarpState& warp, Mask mask) {
    Locator<sizeof(T), true, true> locate(instruction, warp);
    const Lanes& first = warp.read(instruction.in[1]);
    const Lanes& second = warp.read(instruction.in[instruction.in[2] == kNoSlot ? 1 : 2]);
    const unsigned start = warp.around->chance.below(kWarpSize);  // lanes have no order either
    for_lanes(std::rotr(mask, static_cast<int>(start)), [&](unsigned turn) {
      const unsigned lane = (start + turn) % kWarpSize;
      std::byte* const at = locate(lane);
      const T old = read<T>(at);
      write<T>(at, Update{}(old, from_bits<T>(first[lane]), from_bits<T>(second[lane])));
      if (instruction.out[0] != kNoSlot) warp.registers[instruction.out[0]][lane] = to_bits(old);
    });
  };
}

template <class T>
Handler integer_atomic(Opcode& opcode) {
  if (opcode.take("add"))
    return atomic<T>([](T old, T a, T) { return T(to_bits(old) + to_bits(a)); });
  if (opcode.take("min")) return atomic<T>([](T old, T a, T) { return std::min(old, a); });
  if (opcode.take("max")) return atomic<T>([](T old, T a, T) { return std::max(old, a); });
  if (opcode.take("and")) return atomic<T>([](T old, T a, T) { return old & a; });
  if (opcode.take("or")) return atomic<T>([](T old, T a, T) { return old | a; });
  if (opcode.take("xor")) return atomic<T>([](T old, T a, T) { return old ^ a; });
  if (opcode.take("exch")) return atomic<T>([](T, T a, T) { return a; });
  if (opcode.take("inc")) return atomic<T>([](T old, T a, T) { return old >= a ? 0 : old + 1; });
  if (opcode.take("cas")) return atomic<T>([](T old, T a, T b) { return old == a ? b : old; });
  return nullptr;
}

template <std::size_t kCount>
Handler transfer(bool loads, std::string_view type) {
  if (is_float(type)) type = type == "f32" ? "b32" : "b64";
  return for_integer_or_byte(type, [&]<class T>(T) -> Handler {
    return loads ? load<T, kCount> : store<std::make_unsigned_t<T>, kCount>;
  });
}

}  // namespace

Handler memory_instruction(Opcode& opcode, Space& space) {
  const std::string_view name = opcode.name();
  if (name != "ld" && name != "st" && name != "atom" && name != "red") return nullptr;
  const std::string_view type = opcode.take_type();
  space = space_named(opcode.take_any({"global", "shared", "local", "param", "const"}))
              .value_or(Space::kGeneric);
  // There are no caches, and every access is seen at once by all.
  opcode.take_any({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel"});
  opcode.take_any({"cta", "gpu", "sys"});
  opcode.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  opcode.take("nc");
  opcode.take_any({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last",
                   "L1::no_allocate"});
  opcode.take_any({"L2::64B", "L2::128B", "L2::256B"});
  if (name == "atom" || name == "red") {
    return for_word(type, [&]<class T>(T) { return integer_atomic<T>(opcode); });
  }
  if (opcode.take("v4")) return transfer<4>(name == "ld", type);
  if (opcode.take("v2")) return transfer<2>(name == "ld", type);
  return transfer<1>(name == "ld", type);
}

}  // namespace gpu_simulator
