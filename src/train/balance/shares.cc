#include "train/balance/shares.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace treering {
namespace {

// Part of a worker's work does not shrink with its rows, such as its share of the split search, and
// one CPU among GPUs keeps them all off NCCL. So a worker that is this much slower than the mean
// counts as costing the others a tenth.
constexpr double kFarSlower = 10;
constexpr double kCostOfFarSlower = 1.1;
constexpr double kLeastSpeed = 1e-9;

double speed_of(const WorkerSpeed& worker) { return std::max(worker.speed, kLeastSpeed); }

// `order` has the worst workers first. Returns how many of them to set aside.
std::size_t count_to_set_aside(std::span<const WorkerSpeed> workers,
                               std::span<const std::size_t> order, double rows, double overhead) {
  std::size_t best = 0;
  double best_seconds = 0;
  double speed = 0;
  double room = 0;
  double slowest = speed_of(workers[order.back()]);
  for (std::size_t first = order.size(); first-- > 0;) {
    const WorkerSpeed& worst = workers[order[first]];
    const auto others = static_cast<double>(order.size() - first - 1);
    slowest = std::min(slowest, speed_of(worst));
    const double penalty = slowest * kFarSlower * others < speed ? kCostOfFarSlower : 1;
    speed += speed_of(worst);
    room += static_cast<double>(worst.most_rows);
    const double seconds = penalty * (rows / speed + overhead) / worst.running;
    if (room < rows || (best_seconds > 0 && seconds > best_seconds)) continue;
    best = first;
    best_seconds = seconds;
  }
  return best;
}

}  // namespace

Shares best_shares(std::span<const WorkerSpeed> workers, std::uint64_t rows, double overhead,
                   bool may_set_aside) {
  std::vector<std::size_t> order(workers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t rank) {
    return std::tuple(workers[rank].running, workers[rank].speed, ~rank);
  });
  const std::span<std::size_t> team = std::span(order).subspan(
      may_set_aside ? count_to_set_aside(workers, order, static_cast<double>(rows), overhead) : 0);

  // The workers that fill up first are served first, so that the others take what they leave.
  std::ranges::sort(team, {}, [&](std::size_t rank) {
    return std::pair(static_cast<double>(workers[rank].most_rows) / speed_of(workers[rank]), rank);
  });
  std::vector<double> speed_left(team.size() + 1);
  for (std::size_t i = team.size(); i-- > 0;)
    speed_left[i] = speed_left[i + 1] + speed_of(workers[team[i]]);
  Shares shares{std::vector<std::uint64_t>(workers.size()),
                std::vector<std::uint8_t>(workers.size(), 1)};
  for (std::size_t i = 0; i < team.size(); ++i) {
    const WorkerSpeed& worker = workers[team[i]];
    const auto fair =
        static_cast<std::uint64_t>(static_cast<double>(rows) * (speed_of(worker) / speed_left[i]));
    const std::uint64_t own =
        i + 1 == team.size() ? rows : std::min({fair, worker.most_rows, rows});
    shares.rows[team[i]] = own;
    shares.aside[team[i]] = 0;
    rows -= own;
  }
  shares.round_seconds = predict_round(workers, shares, overhead);
  return shares;
}

double predict_round(std::span<const WorkerSpeed> workers, const Shares& shares, double overhead) {
  double work = 0;
  double running = 1;
  for (std::size_t rank = 0; rank < workers.size(); ++rank) {
    if (shares.aside[rank] != 0) continue;
    work = std::max(work, static_cast<double>(shares.rows[rank]) / speed_of(workers[rank]));
    running = std::min(running, workers[rank].running);
  }
  return (work + overhead) / running;
}

}  // namespace treering
