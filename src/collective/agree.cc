#include "collective/agree.h"

#include <algorithm>

namespace treering {

namespace {

struct Verdict {
  bool established = false;
  std::optional<Phrase> error;

  auto fields() { return std::tie(established, error); }
};

}  // namespace

void check_together(Group& group, const std::function<void()>& step) {
  Verdict ours{group.established()};
  try {
    step();
  } catch (const InputError& refusal) {
    ours.error = phrase_of(refusal);
  }
  const std::vector<Verdict> all = group.allgather_values(ours);
  const auto first =
      std::ranges::find_if(all, [](const Verdict& v) { return v.error.has_value(); });
  if (first == all.end()) return;
  const bool only_newcomers =
      std::ranges::any_of(all, &Verdict::established) &&
      std::ranges::none_of(all, [](const Verdict& v) { return v.established && v.error; });
  if (!only_newcomers) throw OptionError(first->error.value());
  if (ours.error) throw OptionError(*ours.error);
  throw GroupBroken("a replacement was refused");
}

void require_same(Group& group, const std::vector<Setting>& settings, const Phrase& next_step) {
  std::vector<Setting> reference = settings;
  // Newcomers are measured against those who are already at work.
  const std::size_t source =
      group.allreduce_value(group.established() ? group.rank() : group.size(),
                            min_of<std::size_t>()) %
      group.size();
  group.broadcast_value(reference, source);
  check_together(group, [&] {
    const auto difference = first_difference(reference, settings);
    if (!difference) return;
    throw OptionError(phrase("workers differ: {} has {}, but {} has {}\n  next: {}",
                             group.name(source), difference->first, group.name(group.rank()),
                             difference->second, next_step));
  });
}

}  // namespace treering
