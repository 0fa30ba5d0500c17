#include "base/system.h"

#include <unistd.h>

#include <array>
#include <cstdlib>

namespace treering {

std::string_view version() { return TREERING_VERSION; }

std::string_view build_options() { return TREERING_BUILD_OPTIONS; }

std::string host_name() {
  std::array<char, 256> name{};
  return ::gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "localhost";
}

std::optional<std::string> environment_variable(const char* name) {
  const char* const value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace treering
