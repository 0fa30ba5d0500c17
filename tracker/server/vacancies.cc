// The part of Tracker that assigns a task to a worker that was started without one.

#include <algorithm>

#include "tracker/server/tracker.h"

namespace treering {

std::optional<std::uint32_t> Tracker::task_for(const message::Join& request) const {
  const auto first = [&](const auto& fits) -> std::optional<std::uint32_t> {
    const auto found = std::ranges::find_if(members_, fits);
    if (found == members_.end()) return std::nullopt;
    return static_cast<std::uint32_t>(found - members_.begin());
  };
  const auto vacant = [](const Member& member) { return member.state == State::kAbsent; };
  const auto has_same_name = [&](const Member& member) {
    return generation_ > 0 && !request.task_name.empty() && member.task_name == request.task_name;
  };
  if (const auto own = first([&](const Member& m) { return m.process == request.process; })) {
    return own;
  }
  if (const auto own = first([&](const Member& m) { return has_same_name(m) && vacant(m); }))
    return own;
  if (const auto own = first(has_same_name)) return own;
  return first(vacant);
}

// Before the first generation, a worker whose task the tracker chose is moved to another task if a
// newcomer asks for that one.
void Tracker::make_room_for(std::uint32_t task) {
  if (generation_ > 0 || !members_[task].movable || !members_[task].connected()) return;
  const auto vacant = std::ranges::find(members_, State::kAbsent, &Member::state);
  if (vacant == members_.end()) return;
  const auto other = static_cast<std::uint32_t>(vacant - members_.begin());
  assign_task(std::exchange(members_[task], *vacant), other);
}

void Tracker::sort_movable_workers() {
  std::vector<Member> movable;
  std::ranges::copy_if(members_, std::back_inserter(movable), &Member::movable);
  std::ranges::stable_sort(movable, [this](const Member& a, const Member& b) {
    if (options_.rank_by_host && a.peer.host_name != b.peer.host_name) {
      return a.peer.host_name < b.peer.host_name;
    }
    return a.task_name < b.task_name;
  });
  auto next = movable.begin();
  for (std::uint32_t task = 0; task < members_.size(); ++task) {
    if (members_[task].movable) assign_task(*next++, task);
  }
}

void Tracker::assign_task(Member member, std::uint32_t task) {
  member.peer.task = task;
  if (member.connected()) tasks_[member.connection] = task;
  members_[task] = std::move(member);
}

}  // namespace treering
