#pragma once

// Decides when rows move. It does no I/O and reads no clock, so all ranks come to the same decision
// from the same measurements.
//
// Training runs in stints of a few rounds, after which the workers compare their times. Rows move
// once the time that better shares would have saved exceeds the cost of moving, if the rounds that
// are left will repay that cost too. One or two bad stints never suffice, and each move doubles the
// loss that the next one must wait for.

#include <cstdint>
#include <deque>
#include <optional>
#include <tuple>
#include <vector>

#include "base/cpu_share.h"
#include "train/balance/shares.h"

namespace treering {

inline constexpr double kAlwaysRunning = 0.8;  // a CPU share above this counts as 1

// One worker's measurements over one stint.
struct Stint {
  std::uint64_t rounds = 0;
  std::uint64_t collectives = 0;
  double seconds = 0;
  double work = 0;  // the seconds in which it did not wait for its peers
  // The same two, if all its rounds had been like the quickest.
  double steady_seconds = 0;
  double steady_work = 0;
  CpuShare cpu{0, 0};  // measured by a worker that is set aside

  // The sum has the worse of the two CPU shares.
  Stint& operator+=(const Stint& other);
  auto fields() {
    return std::tie(rounds, collectives, seconds, work, steady_seconds, steady_work, cpu);
  }
};

// What each worker finds out before a move.
struct Probe {
  CpuShare cpu;
  std::uint64_t most_rows = 0;

  auto fields() { return std::tie(cpu, most_rows); }
};

class MovePolicy {
 public:
  // What outlasts a move, and a fault.
  struct Memory {
    std::vector<double> speeds;  // by rank: rows a second while it ran, when it last had any
    double patience = 1;         // the multiple of a move's cost that must have been lost first

    auto fields() { return std::tie(speeds, patience); }
  };

  struct Job {
    Shares shares;
    std::vector<double> set_up_seconds;  // by rank: to read and bin one row
    bool may_set_aside = false;
    bool shares_cores = false;  // so that one worker's speed depends on the others' work
  };

  struct Rounds {
    std::size_t done = 0;
    std::size_t left = 0;
  };

  MovePolicy(Job job, Memory memory);

  std::size_t stint_rounds() const;
  double round_seconds() const { return round_seconds_; }
  const Memory& memory() const { return memory_; }

  // Takes every rank's stint. If a move may pay, returns the seconds for which all should probe.
  std::optional<double> add(std::vector<Stint> stints, Rounds rounds);

  // Follows that. Returns the new shares, if rows should move. It first adds to the probes the
  // pauses that were too rare for them to catch.
  std::optional<Shares> decide(std::span<Probe> probes, Rounds rounds);

 private:
  using Stints = std::vector<Stint>;  // by rank

  // The workers' speeds over some stints, and the mean time of a round.
  struct Pace {
    std::vector<WorkerSpeed> workers;
    double round_seconds = 0;
    double overhead = 0;
    double between_collectives = 0;
  };

  Stints sum_over(std::size_t first, std::size_t end) const;
  Pace pace_over(std::size_t first, std::size_t end) const;
  void merge_oldest_stints();
  void add_rare_pauses(std::span<Probe> probes) const;
  bool suspects_pauses(const Stint& team, Rounds rounds);
  bool has_lost_enough(Rounds rounds);
  double least_gain(const Shares& shares) const;
  double cost_of(const Shares& shares, const Pace& pace, Rounds rounds) const;

  Job job_;
  Memory memory_;
  std::uint64_t rows_ = 0;
  std::size_t leader_ = 0;  // the first rank that is not set aside
  double round_seconds_ = 0;
  std::deque<Stints> stints_;        // since the present shares began to lose time
  double seconds_ = 0;               // of all stints
  std::size_t unsteady_stints_ = 0;  // in a row
  double next_probe_ = 0;
  double next_routine_probe_;
  bool is_routine_ = false;  // the probe under way follows no difference in the workers' own work
};

}  // namespace treering
