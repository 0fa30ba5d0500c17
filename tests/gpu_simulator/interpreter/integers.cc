// Integer arithmetic. It is done in unsigned 64 bits wherever it may wrap.

#include "gpu_simulator/interpreter/instructions.h"
#include "gpu_simulator/interpreter/lanewise.h"

namespace gpu_simulator {
namespace {

using std::uint64_t;

template <class T>
uint64_t high_product(T a, T b) {
  if constexpr (sizeof(T) < 8) {
    return to_bits(a) * to_bits(b) >> 8 * sizeof(T);
  } else {
    return static_cast<uint64_t>(static_cast<__uint128_t>(a) * static_cast<__uint128_t>(b) >> 64);
  }
}

// PTX leaves division by zero open, and the host would trap.
template <class T>
uint64_t quotient(T a, T b) {
  if (b == 0) return ~uint64_t{0};
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return -to_bits(a);
  return to_bits(a / b);
}

// The carry is the second output and the third input.
template <class T, bool kSubtract, bool kCarryIn, bool kCarryOut>
void with_carry(const Instruction& instruction, WarpState& warp, Mask mask) {
  for_lanes(mask, [&](unsigned lane) {
    const __uint128_t a = from_bits<T>(warp.read(instruction.in[0])[lane]);
    __uint128_t b = from_bits<T>(warp.read(instruction.in[1])[lane]);
    if (kCarryIn) b += warp.read(instruction.in[2])[lane] & 1;
    const __uint128_t result = kSubtract ? a - b : a + b;
    warp.registers[instruction.out[0]][lane] = static_cast<T>(result);
    if (kCarryOut) warp.registers[instruction.out[1]][lane] = result >> 8 * sizeof(T) & 1;
  });
}

template <class T, bool kSubtract>
Handler sum(bool carry_in, bool carry_out) {
  using U = std::make_unsigned_t<T>;
  if (carry_in && carry_out) return with_carry<U, kSubtract, true, true>;
  if (carry_in) return with_carry<U, kSubtract, true, false>;
  if (carry_out) return with_carry<U, kSubtract, false, true>;
  return each([](U a, U b) { return static_cast<U>(kSubtract ? a - b : a + b); });
}

template <class T>
Handler product(Opcode& opcode) {
  const bool add = opcode.name() == "mad";
  if (opcode.take("lo")) {
    if (add) return each([](T a, T b, T c) { return T(to_bits(a) * to_bits(b) + to_bits(c)); });
    return each([](T a, T b) { return T(to_bits(a) * to_bits(b)); });
  }
  if (opcode.take("wide")) {
    if (add) return each([](T a, T b, uint64_t c) { return to_bits(a) * to_bits(b) + c; });
    return each([](T a, T b) { return to_bits(a) * to_bits(b); });
  }
  if (!opcode.take("hi")) return nullptr;
  if (add) return each([](T a, T b, T c) { return T(high_product(a, b) + to_bits(c)); });
  return each([](T a, T b) { return T(high_product(a, b)); });
}

template <class T>
Handler choose(Opcode& opcode) {
  const std::string_view name = opcode.name();
  if (name == "add" || name == "addc") return sum<T, false>(name == "addc", opcode.take("cc"));
  if (name == "sub" || name == "subc") return sum<T, true>(name == "subc", opcode.take("cc"));
  if (name == "mul" || name == "mad") return product<T>(opcode);
  if (name == "div") return each([](T a, T b) { return T(quotient(a, b)); });
  if (name == "rem") {
    return each([](T a, T b) { return T(to_bits(a) - quotient(a, b) * to_bits(b)); });
  }
  if (name == "min") return each([](T a, T b) { return b < a ? b : a; });
  if (name == "max") return each([](T a, T b) { return a < b ? b : a; });
  if (name == "neg") return each([](T a) { return T(-to_bits(a)); });
  if (name == "abs") return each([](T a) { return a > 0 ? a : T(-to_bits(a)); });
  return nullptr;
}

}  // namespace

Handler integer_instruction(Opcode& opcode) {
  return for_integer(opcode.take_type(), [&]<class T>(T) { return choose<T>(opcode); });
}

}  // namespace gpu_simulator
