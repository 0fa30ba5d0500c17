#include <cmath>
#include <limits>

#include "gpu_simulator/interpreter/instructions.h"
#include "gpu_simulator/interpreter/lanewise.h"

namespace gpu_simulator {
namespace {

// From a whole number, or NaN. Integers saturate.
template <class To, class From>
To narrowed(From whole) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_integral_v<To>) {
    if (std::isnan(whole)) {
      const bool zero = sizeof(From) == 4 && sizeof(To) < 8;
      return zero ? To{0} : static_cast<To>(std::uint64_t{1} << (8 * sizeof(To) - 1));
    }
    if (whole <= static_cast<From>(Limits::min())) return Limits::min();
    if (whole >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(whole);
}

template <class To, class From>
Handler to_whole(Opcode& opcode) {
  if (opcode.take("rzi")) return each([](From a) { return narrowed<To>(std::trunc(a)); });
  if (opcode.take("rni")) return each([](From a) { return narrowed<To>(std::rint(a)); });
  if (opcode.take("rmi")) return each([](From a) { return narrowed<To>(std::floor(a)); });
  if (opcode.take("rpi")) return each([](From a) { return narrowed<To>(std::ceil(a)); });
  return nullptr;
}

template <class To, class From>
Handler convert(Opcode& opcode) {
  if constexpr (std::is_floating_point_v<From> &&
                (std::is_integral_v<To> || std::is_same_v<To, From>)) {
    return to_whole<To, From>(opcode);
  } else {
    opcode.take("rn");
    return each([](From a) { return static_cast<To>(a); });
  }
}

template <class Choose>
Handler for_number(std::string_view type, Choose choose) {
  return is_float(type) ? for_float(type, choose) : for_integer_or_byte(type, choose);
}

}  // namespace

Handler convert_instruction(Opcode& opcode) {
  if (opcode.name() != "cvt") return nullptr;
  const std::string_view from = opcode.take_type();
  return for_number(opcode.take_type(), [&]<class To>(To) {
    return for_number(from, [&]<class From>(From) { return convert<To, From>(opcode); });
  });
}

}  // namespace gpu_simulator
