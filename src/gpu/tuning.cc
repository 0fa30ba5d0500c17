#include "gpu/tuning.h"

#include <map>
#include <ranges>

#include "base/number_in_range.h"
#include "base/system.h"

namespace treering::gpu {

Tuning tuning_from_environment() {
  Tuning tuning;
  constexpr const char* kVariable = "TREERING_GPU_TUNING";
  const auto text = environment_variable(kVariable);
  if (!text) return tuning;
  const std::map<std::string, std::size_t*> fields = {
      {"long_column", &tuning.long_column},
      {"memory_bytes", &tuning.memory_bytes},
      {"shared_bytes", &tuning.shared_bytes},
      {"upload_bytes", &tuning.upload_bytes},
  };
  for (const std::string& setting : split(*text, ',')) {
    const std::vector<std::string> sides = split(setting, '=');
    if (sides.size() != 2 || !fields.contains(sides[0])) {
      refuse("{} has {}; give NAME=NUMBER, where the name is one of {}", kVariable, quote(setting),
             fmt::join(std::views::keys(fields), ", "));
    }
    *fields.at(sides[0]) = number_in_range<std::size_t>(sides[0], sides[1], 1, SIZE_MAX);
  }
  return tuning;
}

}  // namespace treering::gpu
