#pragma once

#include <chrono>

#include "rabit/internal/utils.h"

namespace rabit {
namespace utils {

// In seconds.
inline double GetTime() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace utils
}  // namespace rabit
