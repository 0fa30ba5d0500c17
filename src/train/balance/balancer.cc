#include "train/balance/balancer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/memory.h"
#include "base/text.h"
#include "collective/agree.h"
#include "train/balance/transfers.h"

namespace treering {
namespace {

constexpr std::size_t kMostMovesKept = 100;
constexpr double kLongestRestProbe = 1;
constexpr double kUsableMemory = 0.8;
constexpr double kBytesPerOutput = 48;  // of a row's label, margin, gradients and place in a node

// What the workers tell each other when they start to measure.
struct Introduction {
  bool may_move = false;
  bool may_set_aside = false;
  bool shares_cores = false;
  std::uint64_t rows = 0;
  double set_up_seconds = 0;

  auto fields() { return std::tie(may_move, may_set_aside, shares_cores, rows, set_up_seconds); }
};

bool is_switched_on() {
  const std::string value = environment_variable("TREERING_BALANCE").value_or("on");
  if (value != "on" && value != "off")
    refuse("TREERING_BALANCE is {}, but must be on or off", quote(value));
  return value == "on";
}

// Workers that share cores pause each other, which is the fault of none of them.
CpuShare probe_cpu(Session& session, double seconds) {
  CpuShare cpu = session.measure_cpu_share(seconds);
  cpu.share = std::min(cpu.share * std::ceil(1 / session.core_share()), 1.0);
  return cpu;
}

std::vector<Stretches> holding_of(const Trainer& trainer) {
  std::vector<Stretches> holding;
  for (const Dataset& set : trainer.data().sets) holding.push_back(joined(stretches_of(set), {}));
  return holding;
}

// Reads the rows of `wanted` that the trainer lacks, and changes nothing.
std::vector<Trainer::SetChange> changes_for(const std::vector<Stretches>& wanted, Source& source,
                                            const Trainer& trainer) {
  const std::vector<Stretches> held = holding_of(trainer);
  std::vector<Trainer::SetChange> changes(held.size());
  if (encode(held) == encode(wanted)) return {};
  for (std::size_t set = 0; set < held.size(); ++set) {
    const Stretches gained = without(wanted[set], held[set]);
    changes[set].kept = without(wanted[set], gained);
    for (const Stretch& stretch : gained)
      changes[set].gained.push_back(source.read_again(set, stretch, trainer.pool()));
  }
  return changes;
}

// During a move, a worker holds the values of its new rows, and new bins for all its rows.
std::uint64_t most_rows_in_memory(const Session& session, const Group& group,
                                  const Trainer& trainer) {
  const std::vector<Peer>& peers = session.peers();
  const auto neighbours = std::ranges::count(peers, peers[group.rank()].machine, &Peer::machine);
  const double spare =
      kUsableMemory * static_cast<double>(spare_memory()) / static_cast<double>(neighbours);
  double all_rows = 0;
  for (const SetTotals& totals : trainer.plan().totals)
    all_rows += static_cast<double>(totals.rows);
  const double with_other_sets = all_rows / static_cast<double>(trainer.training_rows());
  const auto [sparse, bytes] = trainer.row_shape();
  const double values = with_other_sets * bytes;
  const double state =
      (sparse ? bytes : bytes / 2) +
      with_other_sets * kBytesPerOutput * static_cast<double>(trainer.plan().base_score.size());
  const auto held = static_cast<double>(trainer.data().sets[0].rows());
  return static_cast<std::uint64_t>(
      std::min((spare + held * values) / (values + state), static_cast<double>(kMaxRowsPerWorker)));
}

}  // namespace

bool Balancer::regroup(const Group& group) {
  policy_.reset();
  if (layout_.tasks == group.tasks()) return false;
  const bool had_moved = !layout_.holdings.empty();
  layout_ = {.tasks = group.tasks(), .moves = layout_.moves, .has_failed = layout_.has_failed};
  return had_moved;
}

void Balancer::follow(Group& group, Source& source, Trainer& trainer) {
  // A fault can leave some ranks one move ahead, and any move is as good as another.
  const std::vector<std::uint64_t> versions =
      group.allgather_values(2 * layout_.moves.count + (layout_.holdings.empty() ? 0 : 1));
  const auto latest = std::ranges::max_element(
      versions, {}, [](std::uint64_t version) { return std::pair(version % 2, version); });
  if (*latest == 0) return;
  group.broadcast_value(layout_, static_cast<std::size_t>(latest - versions.begin()));
  if (layout_.holdings.empty()) return;
  std::vector<Trainer::SetChange> changes;
  check_together(group,
                 [&] { changes = changes_for(layout_.holdings[group.rank()], source, trainer); });
  if (!changes.empty()) trainer.move_rows(std::move(changes));
}

void Balancer::start(Group& group, const Session& session, const Trainer& trainer,
                     Abilities abilities, double set_up_seconds) {
  const std::uint64_t rows = trainer.data().sets[0].rows();
  if (set_up_seconds_ == 0 && rows > 0)
    set_up_seconds_ = set_up_seconds / static_cast<double>(rows);
  const std::vector<Introduction> all = group.allgather_values(
      Introduction{is_switched_on() && abilities.may_move && !layout_.has_failed,
                   abilities.may_set_aside, session.core_share() < 1, rows, set_up_seconds_});
  if (!std::ranges::all_of(all, &Introduction::may_set_aside)) layout_.aside.clear();
  MovePolicy::Job job{.shares = {.aside = layout_.aside, .round_seconds = layout_.round_seconds},
                      .may_set_aside = std::ranges::all_of(all, &Introduction::may_set_aside),
                      .shares_cores = std::ranges::any_of(all, &Introduction::shares_cores)};
  job.shares.aside.resize(all.size());
  for (const Introduction& worker : all) {
    job.shares.rows.push_back(worker.rows);
    job.set_up_seconds.push_back(worker.set_up_seconds);
  }
  rows_ = job.shares.rows;
  stint_ = {};
  may_move_ = std::ranges::all_of(all, &Introduction::may_move);
  // Stints go on while a worker is set aside, since it gets the finished rounds between them.
  if (may_move_ || !aside().empty()) policy_.emplace(std::move(job), layout_.memory);
}

std::vector<std::uint8_t> Balancer::aside() const {
  return std::ranges::count(layout_.aside, 1) > 0 ? layout_.aside : std::vector<std::uint8_t>{};
}

// The time between two rounds counts too, since a worker may be paused there.
void Balancer::add_round(Clock::time_point start, Clock::time_point end, double work,
                         std::uint64_t collectives) {
  const bool is_first = stint_.rounds == 0;
  const double seconds = seconds_between(is_first ? start : round_end_, end);
  round_end_ = end;
  quickest_round_ = is_first ? seconds : std::min(quickest_round_, seconds);
  least_work_ = is_first ? work : std::min(least_work_, work);
  stint_ += {1, collectives, seconds, work};
  stint_.steady_work = least_work_ * static_cast<double>(stint_.rounds);
  stint_.steady_seconds = quickest_round_ * static_cast<double>(stint_.rounds);
}

// The probe must end well before the others finish their stint.
void Balancer::rest(Session& session, std::size_t rounds_left) {
  if (!may_move_ || rounds_left <= stint_rounds()) return;
  const double seconds = round_seconds() * static_cast<double>(stint_rounds());
  stint_.cpu = probe_cpu(session, std::min(seconds / 5, kLongestRestProbe));
}

std::optional<Shares> Balancer::compare_times(Group& group, Session& session,
                                              const Trainer& trainer, MovePolicy::Rounds rounds) {
  MovePolicy& policy = policy_.value();
  const std::optional<double> seconds =
      policy.add(group.allgather_values(std::exchange(stint_, {})), rounds);
  if (!seconds || !may_move_) return std::nullopt;
  if (trainer.data().sets[0].rows() > 0) most_rows_on_device_ = trainer.most_rows_on_device();
  probes_ = group.allgather_values(
      Probe{probe_cpu(session, *seconds),
            std::min(most_rows_in_memory(session, group, trainer), most_rows_on_device_)});
  return policy.decide(probes_, rounds);
}

Notice Balancer::move(Group& group, const Session& session, Source& source, Trainer& trainer,
                      const Shares& shares) {
  std::vector<Holding> holdings = group.allgather_values(holding_of(trainer));
  const std::uint64_t moved = transfer_rows(group, trainer.data(), shares, holdings);
  std::vector<Trainer::SetChange> changes;
  std::string error;
  try {
    changes = changes_for(holdings[group.rank()], source, trainer);
  } catch (const Error& cause) {
    error = cause.what();
  } catch (const std::bad_alloc&) {
    error = "it ran out of memory";
  }
  const std::vector<std::string> errors = group.allgather_values(error);
  for (std::size_t rank = 0; rank < errors.size(); ++rank) {
    if (errors[rank].empty()) continue;
    layout_.has_failed = true;
    return {"move failed",
            fmt::format(
                "warning: the rows stay where they are, since {} could not read its new ones: {}",
                group.name(rank), errors[rank].substr(0, errors[rank].find('\n')))};
  }
  const RowMove move{session.job_seconds(), trainer.first_round() + trainer.records().size(), moved,
                     cause_of(group, shares)};
  layout_.holdings = std::move(holdings);
  layout_.aside = shares.aside;
  layout_.round_seconds = shares.round_seconds;
  layout_.memory = policy_.value().memory();
  if (layout_.moves.count++ < kMostMovesKept) layout_.moves.first.push_back(move);
  if (!changes.empty()) trainer.move_rows(std::move(changes));
  return {fmt::format("move {}", layout_.moves.count), describe(move)};
}

std::string Balancer::cause_of(const Group& group, const Shares& shares) const {
  const auto was_aside = [&](std::size_t rank) {
    return rank < layout_.aside.size() && layout_.aside[rank] != 0;
  };
  const auto kept = [&](std::size_t rank) {
    return (static_cast<double>(shares.rows[rank]) + 1) / (static_cast<double>(rows_[rank]) + 1);
  };
  std::size_t slowest = 0;
  for (std::size_t rank = 0; rank < group.size(); ++rank) {
    if (was_aside(rank) && shares.aside[rank] == 0)
      return group.name(rank) + " runs freely again, and returns";
    if (kept(rank) < kept(slowest)) slowest = rank;
  }
  const std::string name = group.name(slowest);
  if (shares.aside[slowest] == 0)
    return fmt::format("{} is slow, and keeps {:.0f}% of its rows", name, 100 * kept(slowest));
  if (const double share = probes_[slowest].cpu.share; share < kAlwaysRunning)
    return fmt::format("{} runs only {:.0f}% of the time, and is set aside", name, 100 * share);
  return name + " only holds the others up, and is set aside";
}

std::string describe(const RowMove& move) {
  return fmt::format("moved {} before round {}: {}", count_of(move.rows, "row"), move.round,
                     move.cause);
}

}  // namespace treering
