#include "collective/agree.h"

namespace treering {

void require_same(Group& group, const std::vector<Setting>& settings, std::string_view next_step) {
  std::vector<Setting> reference = settings;
  group.broadcast_value(reference, 0);
  check_together(group, [&] {
    const auto text = [](const std::vector<Setting>& list, std::size_t i) {
      return i < list.size() ? fmt::format("{}={}", list[i].name, list[i].value) : "nothing";
    };
    for (std::size_t i = 0; i < std::max(reference.size(), settings.size()); ++i) {
      if (text(reference, i) == text(settings, i)) continue;
      refuse("workers differ: {} has {}, but {} has {}\n  next: {}", group.name(0),
             text(reference, i), group.name(group.rank()), text(settings, i), next_step);
    }
  });
}

}  // namespace treering
