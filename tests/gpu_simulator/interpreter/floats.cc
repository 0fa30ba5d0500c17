// IEEE arithmetic, rounded to nearest. Approximate and flushing forms have no defined bits that
// the host could match, and stay unsupported.

#include <cmath>

#include "gpu_simulator/interpreter/instructions.h"
#include "gpu_simulator/interpreter/lanewise.h"

namespace gpu_simulator {
namespace {

// A number wins over NaN, and -0 is below +0.
template <class T, bool kLarger>
T extreme(T a, T b) {
  if (std::isnan(a)) return b;
  if (std::isnan(b)) return a;
  const bool below = a == b ? std::signbit(a) : a < b;
  return below == kLarger ? b : a;
}

template <class T>
Handler choose(Opcode& opcode) {
  const std::string_view name = opcode.name();
  opcode.take("rn");
  if (name == "add") return each([](T a, T b) { return a + b; });
  if (name == "sub") return each([](T a, T b) { return a - b; });
  if (name == "mul") return each([](T a, T b) { return a * b; });
  if (name == "div") return each([](T a, T b) { return a / b; });
  if (name == "rcp") return each([](T a) { return 1 / a; });
  if (name == "sqrt") return each([](T a) { return std::sqrt(a); });
  if (name == "fma") return each([](T a, T b, T c) { return std::fma(a, b, c); });
  if (name == "neg") return each([](T a) { return -a; });
  if (name == "abs") return each([](T a) { return std::abs(a); });
  if (name == "min") return each([](T a, T b) { return extreme<T, false>(a, b); });
  if (name == "max") return each([](T a, T b) { return extreme<T, true>(a, b); });
  if (name == "copysign") return each([](T sign, T a) { return std::copysign(a, sign); });
  return nullptr;
}

}  // namespace

Handler float_instruction(Opcode& opcode) {
  return for_float(opcode.take_type(), [&]<class T>(T) { return choose<T>(opcode); });
}

}  // namespace gpu_simulator
