// Logic, shifts, bit fields and moves.

#include "gpu_simulator/interpreter/instructions.h"
#include "gpu_simulator/interpreter/lanewise.h"

namespace gpu_simulator {
namespace {

using std::uint32_t;
using std::uint64_t;
using std::uint8_t;

template <class T>
constexpr uint32_t kBits = 8 * sizeof(T);

uint64_t low_bits(uint32_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

template <class T>
T shift_left(T a, uint32_t count) {
  return count >= kBits<T> ? T{0} : static_cast<T>(to_bits(a) << count);
}

template <class T>
T shift_right(T a, uint32_t count) {
  if (std::is_unsigned_v<T> && count >= kBits<T>) return 0;
  return static_cast<T>(a >> std::min(count, kBits<T> - 1));
}

template <class T>
T extract_field(T a, uint32_t position, uint32_t length) {
  if (length == 0) return 0;
  const uint64_t field = to_bits(shift_right(a, position));
  const bool negative = std::is_signed_v<T> && (field >> std::min(length - 1, 63U) & 1) != 0;
  return static_cast<T>(negative ? field | ~low_bits(length) : field & low_bits(length));
}

template <class T>
T insert_field(T field, T into, uint32_t position, uint32_t length) {
  const uint64_t mask = shift_left(low_bits(length), position);
  return static_cast<T>((to_bits(into) & ~mask) | (shift_left(to_bits(field), position) & mask));
}

template <class T>
T reversed(T a) {
  uint64_t result = 0;
  for (uint32_t bit = 0; bit < kBits<T>; ++bit) result = result << 1 | (to_bits(a) >> bit & 1);
  return static_cast<T>(result);
}

// The highest bit that is not a sign, or -1.
template <class T>
int highest_bit(T a) {
  const bool negative = std::is_signed_v<T> && to_bits(a) >> 63 != 0;
  return 63 - std::countl_zero(negative ? ~to_bits(a) : to_bits(a));
}

uint64_t joined(uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }

uint32_t permuted(uint64_t bytes, uint32_t selectors) {
  uint32_t result = 0;
  for (uint32_t i = 0; i < 4; ++i, selectors >>= 4) {
    uint32_t byte = bytes >> 8 * (selectors & 7) & 255;
    if ((selectors & 8) != 0) byte = (byte >> 7) * 255;
    result |= byte << 8 * i;
  }
  return result;
}

template <bool kWrap>
Handler counted(Opcode& opcode) {
  static constexpr auto kLimit = [](uint32_t n) { return kWrap ? n & 31 : std::min(n, 32U); };
  if (opcode.name() == "bmsk") {
    return each([](uint32_t position, uint32_t length) {
      return static_cast<uint32_t>(low_bits(kLimit(length)) << kLimit(position));
    });
  }
  if (opcode.take("l")) {
    return each([](uint32_t a, uint32_t b, uint32_t n) { return joined(a, b) << kLimit(n) >> 32; });
  }
  if (!opcode.take("r")) return nullptr;
  return each([](uint32_t a, uint32_t b, uint32_t n) { return joined(a, b) >> kLimit(n); });
}

template <class T>
Handler choose(Opcode& opcode) {
  using U = std::make_unsigned_t<T>;
  const std::string_view name = opcode.name();
  if (name == "shl") return each([](U a, uint32_t count) { return shift_left(a, count); });
  if (name == "shr") return each([](T a, uint32_t count) { return shift_right(a, count); });
  if (name == "popc") return each([](U a) { return std::popcount(a); });
  if (name == "clz") return each([](U a) { return std::countl_zero(a); });
  if (name == "brev") return each([](U a) { return reversed(a); });
  if (name == "bfe") {
    return each([](T a, uint8_t at, uint8_t length) { return extract_field(a, at, length); });
  }
  if (name == "bfi") {
    return each([](U a, U b, uint8_t at, uint8_t n) { return insert_field(a, b, at, n); });
  }
  if (name != "bfind") return nullptr;
  if (!opcode.take("shiftamt")) return each([](T a) { return highest_bit(a); });
  return each([](T a) { return highest_bit(a) < 0 ? -1 : int{kBits<T>} - 1 - highest_bit(a); });
}

template <unsigned kParts, unsigned kWidth>
void pack(const Instruction& instruction, WarpState& warp, Mask mask) {
  for_lanes(mask, [&](unsigned lane) {
    uint64_t whole = 0;
    for (unsigned i = 0; i < kParts; ++i) {
      whole |= (warp.read(instruction.in[i])[lane] & low_bits(kWidth)) << i * kWidth;
    }
    warp.registers[instruction.out[0]][lane] = whole;
  });
}

template <unsigned kParts, unsigned kWidth>
void unpack(const Instruction& instruction, WarpState& warp, Mask mask) {
  for_lanes(mask, [&](unsigned lane) {
    const uint64_t whole = warp.read(instruction.in[0])[lane];
    for (unsigned i = 0; i < kParts; ++i) {
      warp.registers[instruction.out[i]][lane] = whole >> i * kWidth;
    }
  });
}

template <unsigned kWidth>
Handler repack(std::size_t outputs, std::size_t inputs) {
  if (outputs == 1 && inputs == 2) return pack<2, kWidth / 2>;
  if (outputs == 1 && inputs == 4) return pack<4, kWidth / 4>;
  if (outputs == 2 && inputs == 1) return unpack<2, kWidth / 2>;
  if (outputs == 4 && inputs == 1) return unpack<4, kWidth / 4>;
  return nullptr;
}

// Whether a value of this type fits one register. What lies above its bits is never read.
bool fits(std::string_view type) {
  return type == "pred" || type.ends_with("16") || type.ends_with("32") || type.ends_with("64");
}

}  // namespace

Handler bit_instruction(Opcode& opcode) {
  const std::string_view name = opcode.name();
  const std::string_view type = opcode.take_type();
  if (!fits(type)) return nullptr;
  if (name == "and") return each([](uint64_t a, uint64_t b) { return a & b; });
  if (name == "or") return each([](uint64_t a, uint64_t b) { return a | b; });
  if (name == "xor") return each([](uint64_t a, uint64_t b) { return a ^ b; });
  if (name == "not") return each([](uint64_t a) { return ~a; });
  if (name == "selp") {
    return each([](uint64_t a, uint64_t b, uint64_t p) { return b ^ ((a ^ b) & -(p & 1)); });
  }
  if (name == "prmt") {
    return each([](uint32_t a, uint32_t b, uint32_t c) { return permuted(joined(a, b), c); });
  }
  if (name == "shf" || name == "bmsk") {
    if (opcode.take("wrap")) return counted<true>(opcode);
    return opcode.take("clamp") ? counted<false>(opcode) : nullptr;
  }
  return for_integer(type, [&]<class T>(T) { return choose<T>(opcode); });
}

Handler move_instruction(Opcode& opcode, std::size_t outputs, std::size_t inputs) {
  const std::string_view type = opcode.take_type();
  if (opcode.name() == "cvta") {  // an address is the same in every space
    opcode.take("to");
    opcode.take_any({"global", "shared", "local", "param", "const"});
  } else if (opcode.name() != "mov") {
    return nullptr;
  }
  if (outputs == 1 && inputs == 1 && fits(type)) return each([](uint64_t a) { return a; });
  if (type == "b32") return repack<32>(outputs, inputs);
  return type == "b64" ? repack<64>(outputs, inputs) : nullptr;
}

}  // namespace gpu_simulator
