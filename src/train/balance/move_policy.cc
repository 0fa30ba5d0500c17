#include "train/balance/move_policy.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace treering {
namespace {

constexpr double kStintSeconds = 0.2;  // for each 64 workers, since comparing times costs more then
constexpr double kWorkersPerStint = 64;
// A worker that is set aside holds the others up at the end of each stint.
constexpr double kStintSecondsWithoutSome = 5;
constexpr double kMostRoundsInStint = 10'000;
constexpr std::size_t kMostStints = 64;
constexpr std::size_t kLeastBadStints = 3;

// The fractions of a round's time that a move must save.
constexpr double kLeastGain = 0.1;
constexpr double kLeastGainFromReturn = 0.02;
constexpr double kLeastDoubtfulGain = 0.4;

constexpr double kLeastCost = 0.5;
// Binning kept rows again costs about this fraction of reading and binning them. So does adding a
// round's trees to the margins, as a fraction of training that round.
constexpr double kRebuildFraction = 0.3;
constexpr double kMostPatience = 64;
constexpr double kPatienceFadesIn = 600;

constexpr double kShortestProbe = 0.2;
constexpr double kLongestProbe = 2;
constexpr double kSecondsPerProbeSecond = 50;
constexpr double kFirstRoutineProbe = 10;
constexpr double kLongestBetweenProbes = 600;
constexpr double kUnsteadyWorker = 0.5;
constexpr double kUnsteadyStint = 2.5;
constexpr double kLeastRunning = 0.01;

double running_of(const CpuShare& cpu) {
  return cpu.share > kAlwaysRunning ? 1 : std::max(cpu.share, kLeastRunning);
}

// Pauses that are short beside the time between collectives only slow the worker itself.
WorkerSpeed with_pauses(double speed, const CpuShare& cpu, double between_collectives) {
  const double running = running_of(cpu);
  if (4 * cpu.longest_pause < between_collectives) return {speed * running};
  return {speed, running};
}

}  // namespace

Stint& Stint::operator+=(const Stint& other) {
  rounds += other.rounds;
  collectives += other.collectives;
  seconds += other.seconds;
  work += other.work;
  steady_seconds += other.steady_seconds;
  steady_work += other.steady_work;
  if (other.cpu.share < cpu.share) cpu = other.cpu;
  return *this;
}

MovePolicy::MovePolicy(Job job, Memory memory)
    : job_(std::move(job)),
      memory_(std::move(memory)),
      rows_(std::reduce(job_.shares.rows.begin(), job_.shares.rows.end())),
      leader_(static_cast<std::size_t>(std::ranges::find(job_.shares.aside, 0) -
                                       job_.shares.aside.begin())),
      round_seconds_(job_.shares.round_seconds),
      next_routine_probe_(kFirstRoutineProbe) {
  memory_.speeds.resize(job_.shares.rows.size());
}

std::size_t MovePolicy::stint_rounds() const {
  if (round_seconds_ <= 0) return 1;
  const auto workers = static_cast<double>(job_.shares.rows.size());
  double seconds = kStintSeconds * std::max(workers / kWorkersPerStint, 1.0);
  if (std::ranges::count(job_.shares.aside, 1) > 0)
    seconds = std::max(seconds, kStintSecondsWithoutSome);
  return static_cast<std::size_t>(std::clamp(seconds / round_seconds_, 1.0, kMostRoundsInStint));
}

MovePolicy::Stints MovePolicy::sum_over(std::size_t first, std::size_t end) const {
  Stints sums(job_.shares.rows.size(), {.cpu = {1, 0}});
  for (std::size_t i = first; i < end; ++i) {
    for (std::size_t rank = 0; rank < sums.size(); ++rank) sums[rank] += stints_[i][rank];
  }
  return sums;
}

MovePolicy::Pace MovePolicy::pace_over(std::size_t first, std::size_t end) const {
  const Stints sums = sum_over(first, end);
  const Stint& team = sums[leader_];
  const auto rounds = static_cast<double>(team.rounds);
  Pace pace{.round_seconds = team.seconds / rounds,
            .between_collectives = team.seconds / static_cast<double>(team.collectives + 1)};
  double longest = 0;
  for (std::size_t rank = 0; rank < sums.size(); ++rank) {
    const double work = std::max(sums[rank].work / rounds, 1e-9);
    longest = std::max(longest, work);
    pace.workers.push_back(
        job_.shares.aside[rank] != 0
            ? with_pauses(memory_.speeds[rank], sums[rank].cpu, pace.between_collectives)
            : WorkerSpeed{static_cast<double>(job_.shares.rows[rank]) / work});
  }
  pace.overhead = std::max(pace.round_seconds - longest, 0.0);
  return pace;
}

double MovePolicy::least_gain(const Shares& shares) const {
  if (is_routine_ || job_.shares_cores) return kLeastDoubtfulGain;
  const bool none_returns =
      std::ranges::equal(shares.aside, job_.shares.aside, std::greater_equal{});
  return none_returns ? kLeastGain : kLeastGainFromReturn;
}

double MovePolicy::cost_of(const Shares& shares, const Pace& pace, Rounds rounds) const {
  double longest = kLeastCost;
  for (std::size_t rank = 0; rank < shares.rows.size(); ++rank) {
    const std::uint64_t before = job_.shares.rows[rank];
    if (shares.rows[rank] == before || shares.rows[rank] == 0) continue;
    const auto rows = static_cast<double>(shares.rows[rank]);
    const double gained = std::max(rows - static_cast<double>(before), 0.0);
    const double trained =
        static_cast<double>(rounds.done) * rows / std::max(pace.workers[rank].speed, 1.0);
    longest = std::max(longest, job_.set_up_seconds[rank] * (gained + kRebuildFraction * rows) +
                                    kRebuildFraction * trained);
  }
  return longest;
}

// It also forgets the stints from before the present shares began to lose time.
bool MovePolicy::has_lost_enough(Rounds rounds) {
  const Pace pace = pace_over(0, stints_.size());
  const Shares shares = best_shares(pace.workers, rows_, pace.overhead, job_.may_set_aside);
  std::vector<double> losses;  // the latest first
  double excess = 0;
  double most_excess = 0;
  std::size_t kept = 1;
  for (std::size_t i = stints_.size(); i-- > 0;) {
    const Pace then = pace_over(i, i + 1);
    const Stint& stint = stints_[i][leader_];
    losses.push_back(stint.seconds - static_cast<double>(stint.rounds) *
                                         predict_round(then.workers, shares, then.overhead));
    excess += losses.back() - least_gain(shares) * stint.seconds;
    if (excess <= most_excess) continue;
    most_excess = excess;
    kept = losses.size();
  }
  stints_.erase(stints_.begin(), stints_.end() - static_cast<std::ptrdiff_t>(kept));
  losses.resize(kept);
  if (kept < kLeastBadStints || losses[0] <= 0) return false;
  std::ranges::sort(losses, std::greater{});
  const double cost = cost_of(shares, pace, rounds);
  const double lasting = std::accumulate(losses.begin() + kLeastBadStints - 1, losses.end(), 0.0);
  return lasting > cost / 5 &&
         std::accumulate(losses.begin(), losses.end(), 0.0) > memory_.patience * cost &&
         (pace.round_seconds - shares.round_seconds) * static_cast<double>(rounds.left) > 2 * cost;
}

// A worker that is paused mostly while it waits looks no slower than the others. Then a few rounds
// take far longer than the rest or, if rounds are longer than pauses, most of each is spent
// waiting.
bool MovePolicy::suspects_pauses(const Stint& team, Rounds rounds) {
  unsteady_stints_ = team.seconds > kUnsteadyStint * team.steady_seconds ? unsteady_stints_ + 1 : 0;
  const Pace pace = pace_over(stints_.size() - 1, stints_.size());
  const bool mostly_waits =
      seconds_ >= next_routine_probe_ && 2 * pace.overhead > pace.round_seconds;
  const bool is_unsteady =
      static_cast<double>(unsteady_stints_) >= memory_.patience * kLeastBadStints;
  return job_.may_set_aside && (mostly_waits || is_unsteady) &&
         round_seconds_ * static_cast<double>(rounds.left) > 4 * kLeastCost;
}

std::optional<double> MovePolicy::add(std::vector<Stint> stints, Rounds rounds) {
  const Stint team = stints[leader_];
  if (team.rounds == 0 || team.seconds <= 0) return std::nullopt;
  round_seconds_ = team.seconds / static_cast<double>(team.rounds);
  seconds_ += team.seconds;
  memory_.patience = std::max(memory_.patience * (1 - team.seconds / kPatienceFadesIn), 1.0);
  if (stints_.size() == kMostStints) merge_oldest_stints();
  stints_.push_back(std::move(stints));
  is_routine_ = false;
  const bool has_lost = has_lost_enough(rounds);
  is_routine_ = suspects_pauses(team, rounds) && !has_lost;
  if (seconds_ < next_probe_ || !(has_lost || is_routine_)) return std::nullopt;
  const double seconds =
      std::clamp(seconds_ / kSecondsPerProbeSecond, kShortestProbe, kLongestProbe);
  next_routine_probe_ =
      seconds_ + std::clamp(2 * seconds_, kFirstRoutineProbe, kLongestBetweenProbes);
  next_probe_ = seconds_ + std::clamp(2 * seconds_, 1.0, kSecondsPerProbeSecond * kLongestProbe);
  return seconds;
}

void MovePolicy::merge_oldest_stints() {
  for (std::size_t rank = 0; rank < stints_[0].size(); ++rank) stints_[1][rank] += stints_[0][rank];
  stints_.pop_front();
}

// A pause that is longer than a round makes a few of one worker's rounds far slower than its
// others.
void MovePolicy::add_rare_pauses(std::span<Probe> probes) const {
  const Stints sums = sum_over(0, stints_.size());
  const auto steadiness = [](const Stint& sum) {
    return sum.work > 0 ? sum.steady_work / sum.work : 0;
  };
  const double best = steadiness(std::ranges::max(sums, {}, steadiness));
  for (std::size_t rank = 0; rank < sums.size(); ++rank) {
    const double own = steadiness(sums[rank]);
    if (own > 0 && own < kUnsteadyWorker * best && probes[rank].cpu.share > kAlwaysRunning)
      probes[rank].cpu = {own / best, round_seconds_};
  }
}

std::optional<Shares> MovePolicy::decide(std::span<Probe> probes, Rounds rounds) {
  add_rare_pauses(probes);
  Pace pace = pace_over(0, stints_.size());
  std::vector<double> speeds = memory_.speeds;
  double running = 1;
  for (std::size_t rank = 0; rank < probes.size(); ++rank) {
    WorkerSpeed& worker = pace.workers[rank];
    if (job_.shares.aside[rank] == 0) {
      speeds[rank] = worker.speed / running_of(probes[rank].cpu);
      worker = with_pauses(speeds[rank], probes[rank].cpu, pace.between_collectives);
      running = std::min(running, worker.running);
    }
    worker.most_rows = std::max(probes[rank].most_rows, job_.shares.rows[rank]);
  }
  Shares shares = best_shares(pace.workers, rows_, pace.overhead * running, job_.may_set_aside);
  const double gain = pace.round_seconds - shares.round_seconds;
  if (gain < least_gain(shares) * pace.round_seconds ||
      gain * static_cast<double>(rounds.left) < 2 * cost_of(shares, pace, rounds))
    return std::nullopt;
  memory_ = {std::move(speeds), std::min(2 * memory_.patience, kMostPatience)};
  return shares;
}

}  // namespace treering
