#pragma once

// Moves rows from slow workers to fast ones between rounds, and sets aside a worker that only holds
// the others up. The model does not depend on where rows lie, so no byte of it changes.
//
// A Source knows only its own division of the rows. A Balancer lays the job's moves over that: a
// worker keeps the rows that are still its own, and has the Source read those that it has gained.

#include <optional>
#include <string>
#include <vector>

#include "collective/session.h"
#include "dataset/row_moves.h"
#include "learn/trainer.h"
#include "train/balance/move_policy.h"
#include "train/balance/row_move.h"
#include "train/sources/source.h"

namespace treering {

class Balancer {
 public:
  struct Abilities {
    bool may_move = false;
    bool may_set_aside = false;
  };

  // Call this after the Source's `regroup`. Returns true if this worker holds moved rows that no
  // longer count, because the group has other members and the Source will divide all rows anew.
  bool regroup(const Group& group);

  // Collective, after the trainer has the Source's rows. Gives it those of the job's latest move.
  void follow(Group& group, Source& source, Trainer& trainer);

  // Collective, after `follow`. Starts to measure, if all workers are able to move rows.
  // `set_up_seconds` is this worker's own work since it began to load.
  void start(Group& group, const Session& session, const Trainer& trainer, Abilities abilities,
             double set_up_seconds);

  std::size_t stint_rounds() const { return policy_ ? policy_->stint_rounds() : SIZE_MAX; }
  double round_seconds() const { return policy_ ? policy_->round_seconds() : 0; }

  // By rank, 1 for each worker that is set aside. It is empty if none is.
  std::vector<std::uint8_t> aside() const;
  const RowMoves& moves() const { return layout_.moves; }

  // A worker adds each round that it trains. One that is set aside calls `rest` instead.
  void add_round(Clock::time_point start, Clock::time_point end, double work,
                 std::uint64_t collectives);
  void rest(Session& session, std::size_t rounds_left);

  // Collective, after each stint. Returns the new shares if rows should move.
  std::optional<Shares> compare_times(Group& group, Session& session, const Trainer& trainer,
                                      MovePolicy::Rounds rounds);

  // Collective, and follows that. Returns what to tell the user, on every rank. If a worker cannot
  // read its new rows, none move, now or later. The trainer must be synchronised afterwards.
  Notice move(Group& group, const Session& session, Source& source, Trainer& trainer,
              const Shares& shares);

 private:
  using Holding = std::vector<Stretches>;  // by set

  // What all ranks know of the job's moves.
  struct Layout {
    std::vector<std::uint32_t> tasks;
    std::vector<Holding> holdings;  // by rank; empty if the rows lie as the Source divided them
    std::vector<std::uint8_t> aside;
    double round_seconds = 0;  // as predicted
    MovePolicy::Memory memory;
    RowMoves moves;
    bool has_failed = false;

    auto fields() {
      return std::tie(tasks, holdings, aside, round_seconds, memory, moves, has_failed);
    }
  };

  std::string cause_of(const Group& group, const Shares& shares) const;

  Layout layout_;
  std::optional<MovePolicy> policy_;
  bool may_move_ = false;
  std::vector<std::uint64_t> rows_;  // of the training set, by rank
  std::vector<Probe> probes_;
  Stint stint_;
  Clock::time_point round_end_;
  double quickest_round_ = 0;  // these two are of this stint
  double least_work_ = 0;
  double set_up_seconds_ = 0;  // for one row
  std::uint64_t most_rows_on_device_ = kMaxRowsPerWorker;
};

}  // namespace treering
