#include <random>
#include <set>

#include "learn/trainer.h"
#include "model/model_file.h"
#include "train/balance/move_policy.h"
#include "train/balance/transfers.h"
#include "unit/cpu_with_paging.h"
#include "unit/moved_rows.h"
#include "unit/support.h"

namespace treering {
namespace {

std::set<std::uint64_t> rows_of(const Stretches& stretches) {
  std::set<std::uint64_t> rows;
  for (const auto [first_row, count] : stretches) {
    for (std::uint64_t i = 0; i < count; ++i) rows.insert(first_row + i);
  }
  return rows;
}

Stretches random_stretches(std::mt19937& random) {
  Stretches all;
  for (std::uint64_t at = random() % 4; at < 40; at += all.back().rows + random() % 6)
    all.push_back({at, 1 + random() % 7});
  return all;
}

TEST(Stretches, BehaveAsSetsOfRows) {
  for (std::uint32_t seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    const Stretches a = random_stretches(random);
    const Stretches b = random_stretches(random);
    std::set<std::uint64_t> expected = rows_of(a);
    for (const std::uint64_t row : rows_of(b)) expected.erase(row);
    ASSERT_EQ(rows_of(without(a, b)), expected) << seed;
    expected.merge(rows_of(b));
    ASSERT_EQ(rows_of(joined(without(a, b), b)), expected) << seed;
  }
}

TEST(MovedRows, ChangeNoByteOfTheModel) {
  for (std::uint32_t seed = 0; seed < 150; ++seed) {
    Problem problem =
        seed % 2 == 0 ? Problem(seed, 40 + seed * 9) : Problem::varied(seed, 40 + seed * 9);
    problem.params.metrics = all_metrics(problem.params);
    const auto train = [&](bool moves) {
      ThreadPool pool(2);
      Group alone;
      const CpuWithPaging::Shape shape{.page_seed = moves && seed % 5 < 2 ? seed : 0};
      Trainer trainer(problem.params, {}, problem.share({0, problem.rows()}, seed % 3 == 0),
                      std::make_unique<CpuWithPaging>(pool, choose_kernels(), shape), pool);
      return train_while_moving_rows(trainer, alone, problem, moves ? seed + 1 : 0);
    };
    ASSERT_TRUE(train(true) == train(false)) << "seed " << seed;
  }
}

TEST(Transfers, FollowTheSharesAndDivideNoQuery) {
  constexpr std::uint32_t kQueryRows = 7;
  constexpr std::uint32_t kRowsEach = 20 * kQueryRows;
  run_job(4, [&](Group& group) {
    TrainingData own{.sets = std::vector<Dataset>(2)};
    for (Dataset& set : own.sets) set.add({group.rank() * kRowsEach, {.count = kRowsEach}});
    for (std::uint32_t start = 0; start <= kRowsEach; start += kQueryRows)
      own.sets[1].query_starts.push_back(start);
    const auto before =
        group.allgather_values(std::vector{stretches_of(own.sets[0]), stretches_of(own.sets[1])});
    auto after = before;
    const Shares shares{{300, 0, 100, 160}};
    EXPECT_EQ(transfer_rows(group, own, shares, after), 180U);
    std::set<std::uint64_t> all;
    for (std::size_t rank = 0; rank < group.size(); ++rank) {
      EXPECT_EQ(rows_of(after[rank][0]).size(), shares.rows[rank]);
      EXPECT_TRUE(without(before[rank][0], after[rank][0]).empty() ||
                  without(after[rank][0], before[rank][0]).empty());
      for (const auto [first_row, rows] : after[rank][1])
        EXPECT_EQ(first_row % kQueryRows + rows % kQueryRows, 0U);
      all.merge(rows_of(after[rank][1]));
    }
    EXPECT_TRUE(after[1][1].empty());
    EXPECT_EQ(all.size(), 4 * kRowsEach);
  });
}

// A job on machines whose speeds the test chooses, in time that it counts itself.
class MadeUpJob {
 public:
  struct Machine {
    double speed = 1e7;  // rows a second
    double running = 1;
    std::uint64_t most_rows = UINT64_MAX;
    bool pauses_rarely = false;  // so that most rounds, and all probes, miss its pauses
  };

  static constexpr std::uint64_t kRowsEach = 200'000;

  explicit MadeUpJob(std::vector<Machine> given, std::size_t rounds = 100'000)
      : machines(std::move(given)),
        shares{std::vector(machines.size(), kRowsEach), std::vector<std::uint8_t>(machines.size())},
        rounds_{0, rounds} {
    start({});
  }

  // `noise` is the most by which a worker's time varies, as a fraction.
  void run(double seconds, double noise = 0) {
    for (const double end = clock_ + seconds; clock_ < end && rounds_.left > 0;) stint(noise);
  }

  std::vector<Machine> machines;
  Shares shares;
  std::size_t moves = 0;

 private:
  void start(MovePolicy::Memory memory) {
    policy_.emplace(MovePolicy::Job{shares, std::vector(machines.size(), 1e-6), true},
                    std::move(memory));
  }

  void stint(double noise) {
    const std::size_t rounds = std::min(policy_.value().stint_rounds(), rounds_.left);
    std::vector<Stint> stints(machines.size());
    std::vector<Probe> probes;
    double longest = 0;
    double running = 1;
    for (std::size_t rank = 0; rank < machines.size(); ++rank) {
      const Machine& machine = machines[rank];
      probes.push_back({{machine.running, machine.running < 1 ? 0.08 : 0}, machine.most_rows});
      stints[rank].cpu = probes.back().cpu;
      if (shares.aside[rank] != 0) continue;
      if (machine.pauses_rarely) probes.back().cpu = {1, 0};
      const double work = static_cast<double>(rounds * shares.rows[rank]) / machine.speed *
                          std::uniform_real_distribution(1 - noise, 1 + noise)(random_);
      stints[rank].work = stints[rank].steady_work = work / machine.running;
      if (machine.pauses_rarely) stints[rank].steady_work = work;
      longest = std::max(longest, work);
      running = std::min(running, machine.running);
    }
    const double seconds = (longest + 1e-3 * static_cast<double>(rounds)) / running;
    for (std::size_t rank = 0; rank < machines.size(); ++rank) {
      if (shares.aside[rank] == 0)
        stints[rank] += {rounds, 20 * rounds, seconds, 0, seconds, 0, {1, 0}};
    }
    clock_ += seconds;
    rounds_ = {rounds_.done + rounds, rounds_.left - rounds};
    if (!policy_.value().add(stints, rounds_)) return;
    const std::optional<Shares> next = policy_.value().decide(probes, rounds_);
    if (!next) return;
    shares = *next;
    ++moves;
    start(policy_.value().memory());
  }

  MovePolicy::Rounds rounds_;
  std::optional<MovePolicy> policy_;
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed)
  double clock_ = 0;
};

TEST(MovePolicy, NoiseMovesNothing) {
  MadeUpJob job(std::vector<MadeUpJob::Machine>(8));
  job.run(1000, 0.2);
  EXPECT_EQ(job.moves, 0U);
}

TEST(MovePolicy, UnlikeMachinesGetRowsByTheirSpeedsInOneMove) {
  MadeUpJob job({{3e7}, {1e7}, {2e7}});
  job.run(1000, 0.05);
  EXPECT_EQ(job.moves, 1U);
  EXPECT_NEAR(static_cast<double>(job.shares.rows[0]), 300'000, 15'000);
  EXPECT_NEAR(static_cast<double>(job.shares.rows[1]), 100'000, 15'000);
}

TEST(MovePolicy, AWorkerGetsNoMoreRowsThanItHasMemoryFor) {
  MadeUpJob job({{.speed = 5e7, .most_rows = 220'000}, {3e7}, {1e7}});
  job.run(100);
  EXPECT_EQ(job.shares.rows[0], 220'000U);
  EXPECT_NEAR(static_cast<double>(job.shares.rows[1]), 285'000, 10);
}

TEST(MovePolicy, APausedWorkerKeepsItsRowsIfNobodyHasRoomForThem) {
  MadeUpJob job({{.most_rows = 300'000}, {.running = 0.2}});
  job.run(100);
  EXPECT_EQ(job.moves, 0U);
}

TEST(MovePolicy, APausedWorkerIsSetAsideAndReturnsOnceItRunsFreely) {
  MadeUpJob job({{}, {.running = 0.2}, {}});
  job.run(100);
  EXPECT_EQ(job.shares.aside, (std::vector<std::uint8_t>{0, 1, 0}));
  EXPECT_EQ(job.moves, 1U);
  job.machines[1].running = 1;
  job.run(500);
  EXPECT_EQ(job.moves, 2U);
  EXPECT_NEAR(static_cast<double>(job.shares.rows[1]), 200'000, 10);
}

TEST(MovePolicy, AWorkerIsSetAsideForPausesThatNoProbeCatches) {
  MadeUpJob job({{}, {.running = 0.3, .pauses_rarely = true}});
  job.run(100);
  EXPECT_EQ(job.shares.aside, (std::vector<std::uint8_t>{0, 1}));
  EXPECT_EQ(job.moves, 1U);
}

TEST(MovePolicy, ACpuAmongFarFasterWorkersIsSetAsideForGood) {
  MadeUpJob job({{4e8}, {1e7}, {4e8}}, 10'000'000);
  job.run(300);
  EXPECT_EQ(job.shares.aside, (std::vector<std::uint8_t>{0, 1, 0}));
  EXPECT_EQ(job.moves, 1U);
}

TEST(MovePolicy, OneLongPauseMovesNothing) {
  MadeUpJob job(std::vector<MadeUpJob::Machine>(2));
  job.run(5);
  job.machines[1].speed = 1e5;
  job.run(1);
  job.machines[1].speed = 1e7;
  job.run(100, 0.05);
  EXPECT_EQ(job.moves, 0U);
}

TEST(MovePolicy, NothingMovesIfTooFewRoundsAreLeftToRepayIt) {
  MadeUpJob job(std::vector<MadeUpJob::Machine>(2), 2000);
  job.run(38);
  job.machines[1].speed = 5e6;
  job.run(100);
  EXPECT_EQ(job.moves, 0U);
}

TEST(MovePolicy, RowsDoNotSwingWithWorkersThatTakeTurnsAtBeingSlow) {
  MadeUpJob job({{.speed = 1e7}, {.speed = 5e6}});
  for (int turn = 0; turn < 100; ++turn) {
    job.run(4);
    std::swap(job.machines[0], job.machines[1]);
  }
  EXPECT_LE(job.moves, 4U);
}

}  // namespace
}  // namespace treering
