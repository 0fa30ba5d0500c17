#include <cmath>

#include "gpu_simulator/interpreter/instructions.h"
#include "gpu_simulator/interpreter/lanewise.h"

namespace gpu_simulator {
namespace {

template <class T>
Handler ordered(Opcode& opcode) {
  if (opcode.take("eq")) return each([](T a, T b) { return a == b; });
  if (opcode.take("lt")) return each([](T a, T b) { return a < b; });
  if (opcode.take("le")) return each([](T a, T b) { return a <= b; });
  if (opcode.take("gt")) return each([](T a, T b) { return a > b; });
  if (opcode.take("ge")) return each([](T a, T b) { return a >= b; });
  return nullptr;
}

template <class T>
Handler integers(Opcode& opcode) {
  if (opcode.take("ne")) return each([](T a, T b) { return a != b; });
  return ordered<T>(opcode);
}

// A `u` means "or either is NaN".
template <class T>
Handler floats(Opcode& opcode) {
  if (opcode.take("ne")) return each([](T a, T b) { return std::islessgreater(a, b); });
  if (opcode.take("equ")) return each([](T a, T b) { return !std::islessgreater(a, b); });
  if (opcode.take("neu")) return each([](T a, T b) { return a != b; });
  if (opcode.take("ltu")) return each([](T a, T b) { return !(a >= b); });
  if (opcode.take("leu")) return each([](T a, T b) { return !(a > b); });
  if (opcode.take("gtu")) return each([](T a, T b) { return !(a <= b); });
  if (opcode.take("geu")) return each([](T a, T b) { return !(a < b); });
  if (opcode.take("num")) return each([](T a, T b) { return !std::isunordered(a, b); });
  if (opcode.take("nan")) return each([](T a, T b) { return std::isunordered(a, b); });
  return ordered<T>(opcode);
}

}  // namespace

Handler compare_instruction(Opcode& opcode) {
  if (opcode.name() != "setp") return nullptr;
  const std::string_view type = opcode.take_type();
  if (is_float(type)) return for_float(type, [&]<class T>(T) { return floats<T>(opcode); });
  return for_integer(type, [&]<class T>(T) { return integers<T>(opcode); });
}

}  // namespace gpu_simulator
