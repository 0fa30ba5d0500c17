#include "base/error.h"

#include <new>
#include <system_error>

namespace treering {

std::string system_message(int code) { return std::generic_category().message(code); }

void Failure::raise() const {
  if (status == kExitWrongInput) throw InputError(message);
  throw Error(message);
}

Failure describe(const std::exception& error) {
  if (dynamic_cast<const InputError*>(&error) != nullptr) return {kExitWrongInput, error.what()};
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    return {kExitFailed,
            "out of memory\n  next: set a memory_limit that fits, or spread the rows over more "
            "machines"};
  }
  return {kExitFailed, error.what()};
}

}  // namespace treering
