#include "io/patterns.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace treering {

void check_braces(const std::string& pattern) {
  constexpr std::size_t kMostAlternatives = 1U << 16;
  std::size_t alternatives = 1;
  for (const std::string& part : split(pattern, '{')) {
    alternatives *= static_cast<std::size_t>(std::ranges::count(part, ',')) + 1;
    if (alternatives > kMostAlternatives)
      refuse("the braces in {} give more than {}", quote(pattern),
             count_of(kMostAlternatives, "name"));
  }
}

}  // namespace treering
