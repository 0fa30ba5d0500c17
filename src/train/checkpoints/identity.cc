#include "train/checkpoints/identity.h"

#include <algorithm>

#include "learn/params/params.h"

namespace treering {

// Settings are compared by name, since a later release may know more parameters.
void require_identity(const std::vector<Setting>& saved, const std::vector<Setting>& ours,
                      const std::string& place) {
  if (ours.empty()) return;
  const auto shown = [](const Setting& setting) { return setting.name + "=" + setting.value; };
  const auto refuse_because = [&](const std::string& theirs, const std::string& own) {
    refuse(
        "the checkpoint in {} is from another run: it has {}, but this one has {}\n  next: give "
        "the same data and parameters, or another checkpoint folder",
        place, theirs, own);
  };
  for (const Setting& theirs : saved) {
    const auto own = std::ranges::find(ours, theirs.name, &Setting::name);
    if (own == ours.end()) refuse_because(shown(theirs), "none");
    if (*own != theirs) refuse_because(shown(theirs), shown(*own));
  }
  // A release that did not know a parameter trained as its default does.
  const std::vector<Setting> defaults = Params{}.shared_settings();
  for (const Setting& own : ours) {
    if (std::ranges::count(saved, own) + std::ranges::count(defaults, own) == 0)
      refuse_because("none", shown(own));
  }
}

}  // namespace treering
