#pragma once

// Patterns that keep all ranks on the same path, whatever each of them remembers or runs into.

#include <functional>
#include <optional>
#include <vector>

#include "base/phrase.h"
#include "base/setting.h"
#include "collective/group.h"

namespace treering {

// If any rank holds the value from an earlier generation, gives the others that copy.
template <class T>
void recall(Group& group, std::optional<T>& held) {
  const std::size_t holder =
      group.allreduce_value(held ? group.rank() : group.size(), min_of<std::size_t>());
  if (holder == group.size() || group.size() == 1) return;
  // Holders keep their own copy, since other objects may refer to it.
  Bytes bytes = group.rank() == holder ? encode(held) : Bytes{};
  group.broadcast_value(bytes, holder);
  if (!held) held = decode<std::optional<T>>(bytes);
}

// Gives every rank the value. Only if none holds it, all run the collective `compute`. Recovery
// rests on this.
template <class T, class Compute>
const T& recall_or_compute(Group& group, std::optional<T>& held, Compute compute) {
  recall(group, held);
  return held ? *held : held.emplace(compute());
}

// Runs a step that makes no collective calls. If it refuses its input on any rank, all ranks throw
// the error of the lowest such rank. But if only newcomers to a running job refuse, the others
// throw GroupBroken, and so keep their progress for a better replacement.
void check_together(Group& group, const std::function<void()>& step);

// Refuses, on all ranks, settings that differ between them, and shows the difference.
void require_same(Group& group, const std::vector<Setting>& settings, const Phrase& next_step);

}  // namespace treering
