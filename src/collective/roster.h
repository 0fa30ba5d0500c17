#pragma once

// The workers that a program believes it is running with. Under --min-workers they change as the
// job shrinks and grows, but only within a call, so all ranks have the same roster at the same
// point of the program.
//
// Reading, training and scoring can be done again by any set of workers, since they divide the
// files anew. The program's own allreduce, allgather and broadcast cannot, because the values of a
// lost worker went with it.

#include <cstdint>
#include <span>
#include <vector>

#include "collective/history.h"
#include "collective/seat.h"
#include "collective/session.h"

namespace treering {

class Roster {
 public:
  Roster(Session& session, const Group& group);

  Seat seat() const { return seat_; }

  // Before each call, and before a checkpoint is loaded. Under --min-workers, refuses a call which
  // shows that the program holds state that no other worker could rebuild.
  void begin(Call call);

  // Collective, before each attempt at that call. Moves the program to `group`, or throws if the
  // call would then give a wrong result. Returns the tasks to log with the result.
  std::vector<std::uint32_t> attempt(Group& group);

  // Moves the program to the workers that made a logged call.
  void replay(const LoggedCall& logged) { move_to(logged.tasks); }

  // Refuses a returning worker if the job has finished more than reading without it. Its program
  // would repeat the steps after those calls under a rank that another worker had.
  void require_present(std::span<const LoggedCall> log) const;

 private:
  void move_to(const std::vector<std::uint32_t>& tasks);
  void report_losses(std::span<const std::uint32_t> lost) const;

  Session& session_;
  std::uint32_t task_;
  std::vector<std::uint32_t> tasks_;  // by rank
  Seat seat_;
  Call call_ = Call::kBarrier;
  bool all_arrived_ = false;  // every worker of the roster is known to have reached `call_`
  bool has_read_ = false;
  bool has_trained_ = false;
};

}  // namespace treering
