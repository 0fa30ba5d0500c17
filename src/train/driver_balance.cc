// How the driver trains in stints, between which rows may move and workers may be set aside.

#include <array>

#include "train/driver.h"

namespace treering {

bool Driver::may_balance(const Group& group) const {
  return group.size() > 1 && folds_.size() == 1 && !options_.is_stepwise;
}

// A custom objective may hold the labels of the rows that its worker started with. A worker that
// was rewound borrows its parameters in each round, so the one that lends them must take part.
void Driver::start_balancing(Group& group, double set_up_seconds) {
  const FoldState& fold = folds_[0];
  balancer_.start(
      group, *session_, fold.trainer.value(),
      {.may_move = fold.source->can_read_again() && !fold.custom_objective,
       .may_set_aside = front_->may_miss_rounds() && !(is_rewound_ && front_->has_callbacks())},
      set_up_seconds);
}

// Returns the workers that train, or null if this one is set aside.
Group* Driver::form_team(Group& group) {
  const std::vector<std::uint8_t> aside = balancer_.aside();
  if (aside.empty()) return &group;
  if (aside[group.rank()] != 0) {
    session_->activity().set_place("set aside");
    if (recorder_) recorder_->timeline().enter(Phase::kAside);
    announce_position();
    return nullptr;
  }
  Group& team = session_->team_without(aside);
  gpus_->place(team);
  folds_[0].trainer.value().synchronise(team);
  return &team;
}

// Returns false if the workers must be set up again, for new devices or because rows have moved.
bool Driver::boost_rounds(Group& group) {
  Group* const team = form_team(group);
  std::optional<Shares> shares;
  Halt halt = Halt::kStintOver;
  {
    const auto connection = team != nullptr ? connect_gpus(*team) : nullptr;
    for (std::size_t reached = finished_; halt == Halt::kStintOver && !shares;) {
      if (team != nullptr) {
        halt = boost_stint(group, *team, balancer_.stint_rounds());
        reached = finished_;
      } else {
        take_missed_rounds(group, reached);
        balancer_.rest(*session_, end_ - reached);
      }
      if (team != &group) std::tie(halt, reached) = share_rounds(group, halt);
      if (halt == Halt::kStintOver) {
        shares = balancer_.compare_times(group, *session_, folds_[0].trainer.value(),
                                         {reached, end_ - reached});
      }
      if (team == nullptr && (shares || halt != Halt::kStintOver))
        take_missed_rounds(group, reached);
    }
  }
  if (team != &group) {
    if (team != nullptr && recorder_) recorder_->add_traffic(team->traffic());
    // The team's callbacks were asked about one more round, and some may have stopped it.
    if (halt != Halt::kStintOver && !stop_ && finished_ < end_) begin_round();
  }
  if (shares) move_rows(group, *shares);
  return halt == Halt::kDone;
}

// Collective. Gives the workers that are set aside the team's records. Returns why the team halted,
// and the number of rounds that it has finished.
std::pair<Driver::Halt, std::size_t> Driver::share_rounds(Group& group, Halt halt) {
  std::array<std::uint64_t, 2> state = {static_cast<std::uint64_t>(halt), finished_};
  group.allreduce(state, max_of<std::uint64_t>());
  folds_[0].trainer.value().catch_up(group);
  return {static_cast<Halt>(state[0]), state[1]};
}

// A worker that is set aside stays the job's rank 0, if it was, and so saves and shows the rounds.
void Driver::take_missed_rounds(const Group& group, std::size_t reached) {
  if (finished_ == reached) return;
  session_->note_progress();
  session_->note_rounds(folds_[0].first_round() + reached);
  store_rounds(group, reached);
  while (finished_ < reached) {
    begin_round();
    const bool is_stored = finished_ < stored_rounds_.value_or(0);
    finish_round(is_stored ? FinishedRound::Origin::kStored : FinishedRound::Origin::kMissed,
                 is_stored ? 0 : balancer_.round_seconds());
  }
}

void Driver::move_rows(Group& group, const Shares& shares) {
  if (recorder_) recorder_->timeline().enter(Phase::kMoving);
  session_->activity().set_place("moving rows");
  FoldState& fold = folds_[0];
  inform(group, balancer_.move(group, *session_, *fold.source, fold.trainer.value(), shares));
}

}  // namespace treering
