#include "base/setting.h"

#include <algorithm>

namespace treering {

std::optional<std::pair<std::string, std::string>> first_difference(const std::vector<Setting>& a,
                                                                    const std::vector<Setting>& b) {
  const auto [in_a, in_b] = std::ranges::mismatch(a, b);
  if (in_a == a.end() && in_b == b.end()) return std::nullopt;
  const auto text = [](auto at, auto end) -> std::string {
    return at == end ? "nothing" : at->name + "=" + at->value;
  };
  return std::pair(text(in_a, a.end()), text(in_b, b.end()));
}

}  // namespace treering
