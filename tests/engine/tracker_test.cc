#include "tracker/server/tracker.h"

#include <csignal>

#include "base/overloaded.h"
#include "unit/support.h"

namespace treering {
namespace {

// Drives a Tracker by hand, and returns its actions as text.
class Scenario {
 public:
  explicit Scenario(std::optional<std::uint32_t> max_restarts)
      : tracker_({2, {.silence = 3, .rejoin = 20}, max_restarts}, 1, now_) {}

  std::string step(const Event& event) {
    std::string text;
    for (const Action& action : tracker_.step(event, now_))
      text += std::visit(kShowAction, action) + "; ";
    return text;
  }

  std::string say(ConnectionId from, WorkerMessage message) {
    return step(event::Received{from, std::move(message)});
  }

  std::string join(ConnectionId from, std::uint32_t task, std::uint32_t attempt = 0) {
    return say(from, message::Join{std::string(version()), task, attempt, 2, {"node"}, 0, from});
  }

  // The process that had joined on connection `10 + task`, at work in a generation of both tasks.
  std::string rejoin(ConnectionId from, std::uint32_t task, std::uint32_t generation,
                     std::uint64_t job = 1) {
    return say(from,
               message::Join{.version = std::string(version()),
                             .task = task,
                             .peer = {"node"},
                             .process = 10 + task,
                             .standing = message::Standing{
                                 job, generation, message::Stage::kWorking, true, {0, 1}, 0, 5}});
  }

  // Task 0 on connection 10, and task 1 on connection 11.
  std::string start() {
    const std::string first = join(11, 1);
    return first + join(10, 0);
  }

  std::string pass(double seconds, const std::vector<ConnectionId>& alive) {
    std::string text;
    for (const auto end = now_ + to_duration(seconds); now_ < end;) {
      jump(Tracker::kTickSeconds);
      for (const ConnectionId connection : alive) text += say(connection, message::Heartbeat{});
      text += step(event::Tick{});
    }
    return text;
  }

  void jump(double seconds) { now_ += to_duration(seconds); }

 private:
  static constexpr Overloaded kShowMessage{
      [](const message::Welcome&) { return std::string("welcome"); },
      [](const message::Assignment& a) {
        return fmt::format("rank {} in {} ({} restarts, {} lines)", a.rank, a.generation,
                           a.restarts, a.lines_shown);
      },
      [](const message::GenerationOver& over) {
        return fmt::format("{} is over", over.generation);
      },
      [](const message::Heartbeat&) { return std::string("heartbeat"); },
      [](const message::Status& s) { return fmt::format("{} faults", s.faults.count); },
      [](const message::ArchivePiece& p) {
        return fmt::format("{} bytes at {}", p.bytes.size(), p.offset);
      },
      [](const message::ArchiveSize& s) { return fmt::format("{} bytes held", s.size); },
      [](const message::Done&) { return std::string("done"); },
      [](const message::Dismissed& d) { return fmt::format("dismissed: {}", d.failure.message); },
      [](const message::Failed& f) { return fmt::format("failed {}", f.failure.status); }};
  static constexpr Overloaded kShowAction{
      [](const action::Send& s) {
        return fmt::format("{} <- {}", s.to, std::visit(kShowMessage, s.message));
      },
      [](const action::Close& c) { return fmt::format("close {}", c.connection); },
      [](const action::Print& p) { return fmt::format("print {}", p.text); },
      [](const action::Notify& n) { return n.text; },
      [](const action::Kill& k) { return fmt::format("kill {}", k.task); },
      [](const action::Restart& r) {
        return fmt::format("restart {} as attempt {}", r.task, r.attempt);
      },
      [](const action::End& e) {
        return e.failure ? fmt::format("end {}: {}", e.failure->status, e.failure->message)
                         : "end 0";
      }};

  Clock::time_point now_;
  Tracker tracker_;
};

constexpr std::optional<std::uint32_t> kByHand;

message::Join without_task(std::uint64_t process, const char* host, const char* name) {
  return {.version = std::string(version()),
          .task = kAnyTask,
          .peer = {host},
          .process = process,
          .task_name = name};
}

TEST(Tracker, WorkersWithoutATaskAreSortedByHostAndKeepTheirPlaces) {
  Scenario job(kByHand);
  job.say(10, without_task(10, "node-b", "x"));
  EXPECT_TRUE(mentions(job.say(11, without_task(11, "node-a", "y")),
                       {"11 <- rank 0 in 1", "10 <- rank 1 in 1"}));
  EXPECT_TRUE(mentions(job.say(12, without_task(12, "node-a", "z")), {"already has its 2"}));
  job.step(event::Disconnected{10, ""});
  job.step(event::Disconnected{11, ""});
  job.say(13, without_task(13, "node-a", "x"));
  EXPECT_TRUE(mentions(job.say(14, without_task(14, "node-c", "")),
                       {"14 <- rank 0 in 2", "13 <- rank 1 in 2"}));
}

TEST(Tracker, AWorkerWithoutATaskYieldsToOneThatAsksForIt) {
  Scenario job(kByHand);
  job.say(10, without_task(10, "node", ""));
  EXPECT_TRUE(mentions(job.join(11, 0), {"11 <- rank 0 in 1", "10 <- rank 1 in 1"}));
}

message::Join with_model(std::uint64_t process, std::uint32_t task, const char* model,
                         std::uint64_t invocation = 0) {
  return {.version = std::string(version()),
          .task = task,
          .peer = {"node"},
          .process = process,
          .command = {{"--model", model}},
          .invocation = invocation};
}

TEST(Tracker, AWorkerOfAnotherCommandIsRefusedAndDisturbsNobody) {
  Scenario job(kByHand);
  job.say(10, with_model(10, 0, "a"));
  EXPECT_TRUE(mentions(job.say(12, with_model(12, 0, "b")),
                       {"12 <- dismissed", "rank 0 on node has --model=a", "has --model=b"}));
  EXPECT_TRUE(mentions(job.say(11, with_model(11, 1, "a")), {"10 <- rank 0 in 1"}));
  EXPECT_TRUE(job.say(13, with_model(13, 0, "b")).starts_with("13 <- dismissed"));
  EXPECT_EQ(job.pass(5, {10, 11}), "");
  job.step(event::Disconnected{10, ""});
  job.step(event::Disconnected{11, ""});
  EXPECT_TRUE(mentions(job.say(14, with_model(14, 1, "b")), {"the job has --model=a"}));
}

TEST(Tracker, AWorkerThatCouldNotStartEndsOnlyAJobThatHasNotFormed) {
  message::Join failed = with_model(12, 1, "a");
  failed.failure = {kExitWrongInput, "no such file"};
  Scenario early(kByHand);
  early.join(10, 0);
  EXPECT_TRUE(
      mentions(early.say(12, failed), {"10 <- failed 2", "rank 1 could not start: no such file"}));
  Scenario late(kByHand);
  late.start();
  late.step(event::Disconnected{11, ""});
  EXPECT_EQ(late.say(12, failed), "12 <- dismissed: no such file; close 12; ");
}

TEST(Tracker, OnlyRankZeroWritesTheArchiveAndLeavesNoGap) {
  Scenario job(kByHand);
  job.start();
  job.say(10, message::ArchivePiece{0, Bytes(5)});
  job.say(11, message::ArchivePiece{5, Bytes(1)});
  job.say(10, message::ArchivePiece{6, Bytes(1)});
  EXPECT_EQ(job.say(10, message::FetchArchive{2}), "10 <- 3 bytes at 2; ");
}

TEST(Tracker, WorkersOfDifferentCommandsFormNoJob) {
  Scenario job(kByHand);
  job.say(10, with_model(10, 0, "a"));
  const std::string actions = job.say(11, with_model(11, 1, "b"));
  EXPECT_TRUE(mentions(actions, {"end 2: workers differ", "--model=a", "--model=b"}));
  EXPECT_FALSE(mentions(actions, {"<- rank"}));
}

TEST(Tracker, ANewcomerThatWasStartedDifferentlyReplacesOnlyALostWorker) {
  Scenario job(kByHand);
  job.say(10, with_model(10, 0, "a"));
  job.say(11, with_model(11, 1, "a"));
  EXPECT_EQ(job.say(12, with_model(12, 1, "a", 7)), "");
  EXPECT_TRUE(job.pass(2, {10, 11}).starts_with("12 <- dismissed: rank 1 on node is alive"));
  job.say(13, with_model(13, 1, "a", 7));
  job.step(event::Disconnected{13, ""});
  EXPECT_EQ(job.say(14, with_model(14, 1, "a", 7)), "");
  EXPECT_TRUE(mentions(job.pass(4, {10}), {"it sent nothing for 3 s", "14 <- welcome"}));
}

TEST(Tracker, ARestartedTrackerTakesTheCommandFromTheJobsWorkersAndNotFromAStray) {
  Scenario job(kByHand);
  job.say(12, with_model(12, 0, "b"));
  message::Join veteran = with_model(10, 0, "a");
  veteran.standing = message::Standing{1, 1, message::Stage::kWorking, true, {0, 1}};
  const std::string actions = job.say(10, veteran);
  EXPECT_TRUE(mentions(actions, {"12 <- dismissed", "the job has --model=a", "10 <- welcome"}));
  EXPECT_FALSE(mentions(actions, {"is over"}));
}

TEST(Tracker, AWorkerTakesItsTaskBackFromAStrayThatReachedTheRestartedTrackerFirst) {
  Scenario job(kByHand);
  job.say(12, with_model(12, 0, "a", 7));
  message::Join veteran = with_model(10, 0, "a");
  veteran.standing = message::Standing{1, 1, message::Stage::kWorking, true, {0, 1}};
  EXPECT_TRUE(mentions(job.say(10, veteran), {"12 <- dismissed", "is alive", "10 <- welcome"}));
}

TEST(Tracker, WorkersThatAllFellSilentDoNotCountAsAliveToTheirReplacements) {
  Scenario job(kByHand);
  job.say(10, with_model(10, 0, "a"));
  job.say(11, with_model(11, 1, "a"));
  job.say(12, with_model(12, 1, "a", 7));
  const std::string actions = job.pass(35, {});
  EXPECT_FALSE(mentions(actions, {"is alive"}));
  EXPECT_TRUE(mentions(actions, {"12 <- welcome"}));
}

TEST(Tracker, TaskIdsBecomeRanks) {
  EXPECT_EQ(Scenario(kByHand).start(),
            "11 <- welcome; 10 <- welcome; 10 <- rank 0 in 1 (0 restarts, 0 lines); "
            "11 <- rank 1 in 1 (0 restarts, 0 lines); ");
}

TEST(Tracker, RestartsTheDeadAndShowsEachLineOnce) {
  Scenario job(1);
  job.start();
  EXPECT_EQ(job.say(10, message::Line{0, "first"}), "print first\n; ");
  EXPECT_EQ(job.step(event::Disconnected{10, "closed"}), "close 10; 11 <- 1 is over; ");
  EXPECT_EQ(job.step(event::Exited{0, 0, SIGKILL}),
            "rank 0 on node was lost: it was killed by signal 9 (SIGKILL); restarting it (1 of 1); "
            "restart 0 as attempt 1; ");
  job.pass(2, {11});
  // A survivor must have left the old generation before the next one starts.
  EXPECT_EQ(job.join(12, 0, 1), "12 <- welcome; ");
  EXPECT_TRUE(
      mentions(job.say(11, message::Broken{1, ""}), {"12 <- rank 0 in 2 (1 restarts, 1 lines)"}));
  EXPECT_EQ(job.say(12, message::Resumed{2, "round 1"}),
            "recovered in 2.00 s; going on from round 1; ");
  EXPECT_EQ(job.say(12, message::Line{0, "first"}), "");
  EXPECT_EQ(job.say(12, message::Line{1, "second"}), "print second\n; ");
  EXPECT_TRUE(mentions(job.step(event::Exited{0, 3, 0}),
                       {"11 <- failed 1", "end 1: rank 0", "status 3", "no restarts left"}));
}

TEST(Tracker, OnlyANewMilestoneInALiveGenerationRefillsRestarts) {
  const message::Milestone fifth{.rounds = 5};
  const message::Milestone sixth{.rounds = 6};
  const auto second_loss = [&](const message::Milestone& late, const message::Milestone& next) {
    Scenario job(1);
    job.start();
    job.say(10, fifth);
    job.step(event::Exited{1, 0, SIGKILL});
    job.say(10, late);
    job.say(10, message::Broken{1, ""});
    job.join(12, 1, 1);
    job.say(12, next);
    return job.step(event::Exited{1, 0, SIGKILL});
  };
  EXPECT_TRUE(mentions(second_loss(fifth, sixth), {"(1 of 1); restart 1 as attempt 2"}));
  EXPECT_TRUE(mentions(second_loss(fifth, {.stage = 2}), {"restart 1 as attempt 2"}));
  EXPECT_TRUE(mentions(second_loss(fifth, fifth), {"no restarts left"}));
  EXPECT_TRUE(mentions(second_loss(sixth, sixth), {"no restarts left"}));
}

TEST(Tracker, AJoinThatOutlivesItsProcessIsRefused) {
  Scenario job(3);
  job.step(event::Exited{0, 0, SIGKILL});
  EXPECT_EQ(job.join(10, 0, 0),
            "10 <- dismissed: this worker has been evicted or replaced; close 10; ");
  EXPECT_EQ(job.join(12, 0, 1), "12 <- welcome; ");
}

TEST(Tracker, EvictsTheSilentButNotTheSlow) {
  Scenario job(3);
  job.start();
  EXPECT_EQ(job.pass(1000, {10, 11}), "");
  EXPECT_TRUE(mentions(job.pass(4, {10}), {"11 <- dismissed", "10 <- 1 is over", "kill 1"}));
  EXPECT_TRUE(
      mentions(job.step(event::Exited{1, 0, SIGKILL}), {"it sent nothing for 3 s", "restart 1"}));
}

TEST(Tracker, ItsOwnStallEvictsNobody) {
  Scenario job(3);
  job.start();
  job.jump(3600);
  EXPECT_EQ(job.step(event::Tick{}), "");
}

TEST(Tracker, KillsAProcessThatLingersWithoutItsConnection) {
  Scenario job(3);
  job.start();
  job.step(event::Disconnected{11, "closed"});
  EXPECT_EQ(job.pass(10, {10}), "kill 1; ");
}

TEST(Tracker, WaitsALimitedTimeForAStartOrAReplacement) {
  EXPECT_TRUE(mentions(Scenario(kByHand).pass(21, {}), {"end 1: rank 0 did not join in 20 s"}));
  Scenario job(kByHand);
  job.start();
  EXPECT_TRUE(
      mentions(job.step(event::Disconnected{11, "closed"}), {"rank 1 on node was lost: closed"}));
  EXPECT_EQ(job.pass(19, {10}), "");
  EXPECT_TRUE(mentions(job.pass(2, {10}), {"end 1: rank 1 on node was not replaced in 20 s"}));
}

TEST(Tracker, LaunchedProgramsNeedNotJoin) {
  Scenario job(3);
  EXPECT_EQ(job.pass(100, {}), "");
  EXPECT_EQ(job.step(event::Exited{0}), "");
  EXPECT_EQ(job.step(event::Exited{1}), "end 0; ");
}

TEST(Tracker, AWorkerThatLeavesEarlyFailsTheJob) {
  Scenario job(3);
  job.step(event::Exited{0});
  EXPECT_TRUE(
      mentions(job.join(11, 1), {"end 1: rank 0 exited with status 0 before the job was done"}));
}

TEST(Tracker, NobodyIsRestartedForWrongInputOrAfterTheEnd) {
  EXPECT_TRUE(mentions(Scenario(3).step(event::Exited{1, 2}), {"end 2: rank 1"}));
  Scenario job(3);
  job.start();
  EXPECT_EQ(job.say(10, message::Finished{1}), "");
  EXPECT_EQ(job.say(11, message::Finished{1}), "10 <- done; 11 <- done; ");
  EXPECT_TRUE(mentions(job.step(event::Exited{0, 0, SIGKILL}), {"nothing is lost"}));
  EXPECT_EQ(job.step(event::Exited{1}), "close 11; end 0; ");
}

TEST(Tracker, OfTwoProcessesWithOneTaskTheNewerStays) {
  Scenario job(kByHand);
  job.start();
  EXPECT_TRUE(mentions(job.join(12, 1),
                       {"11 <- dismissed: another process", "10 <- 1 is over", "12 <- welcome"}));
  EXPECT_EQ(job.say(11, message::Failed{}), "close 11; ");
}

TEST(Tracker, ARestartedOneLeavesTheJobUndisturbedAndGoesOnFromItsGeneration) {
  Scenario job(kByHand);
  EXPECT_EQ(job.rejoin(20, 0, 7, 99), "taking over a job that is under way; 20 <- welcome; ");
  EXPECT_EQ(job.rejoin(21, 1, 7, 99), "21 <- welcome; ");
  EXPECT_EQ(job.say(20, message::Line{4, "old"}), "");
  job.step(event::Disconnected{21, "closed"});
  job.say(20, message::Broken{7, ""});
  EXPECT_TRUE(mentions(job.join(22, 1), {"22 <- rank 1 in 8 (1 restarts, 5 lines)"}));
}

TEST(Tracker, ARestartedOneNoticesAWorkerThatDiedMeanwhile) {
  Scenario job(kByHand);
  job.rejoin(20, 0, 7);
  EXPECT_TRUE(mentions(job.pass(4, {20}), {"20 <- 7 is over", "rank 1 was lost"}));
}

TEST(Tracker, UnderALauncherTheNoticeOfAReturnNamesWhatCutTheWorkerOff) {
  Scenario job(3);
  job.start();
  job.step(event::Disconnected{11, "bytes were damaged"});
  EXPECT_TRUE(mentions(job.rejoin(21, 1, 1), {"is back; it was cut off: bytes were damaged"}));
}

TEST(Tracker, AWorkerThatLostOnlyItsConnectionComesBackButAnEvictedOneDoesNot) {
  Scenario job(kByHand);
  job.start();
  job.step(event::Disconnected{11, "reset"});
  EXPECT_EQ(job.rejoin(21, 1, 1), "rank 1 on node is back; 21 <- welcome; 21 <- 1 is over; ");
  job.pass(4, {10});
  EXPECT_TRUE(mentions(job.rejoin(31, 1, 1), {"31 <- dismissed: this worker has been evicted"}));
}

TEST(Tracker, ALostConnectionCountsAsOneFaultWithOrWithoutALauncher) {
  for (const auto restarts : {kByHand, std::optional(3U)}) {
    Scenario job(restarts);
    job.start();
    job.step(event::Disconnected{11, "reset"});
    job.rejoin(21, 1, 1);
    EXPECT_EQ(job.say(30, message::Ask{}), "30 <- 1 faults; close 30; ");
  }
}

TEST(Tracker, AnotherJobsWorkerIsTurnedAwayButNotStopped) {
  Scenario job(kByHand);
  job.start();
  EXPECT_EQ(job.rejoin(21, 1, 5, 99), "close 21; ");
}

TEST(Tracker, WhenAllFallSilentAtOnceItWaitsAndThenGivesUp) {
  Scenario job(kByHand);
  job.start();
  EXPECT_EQ(job.pass(20, {}), "");
  EXPECT_EQ(job.pass(6, {10}), "");
  EXPECT_EQ(job.pass(5, {10, 11}), "");
  EXPECT_TRUE(mentions(job.pass(60, {}), {"end 1"}));
}

TEST(Tracker, LinksThatKeepFailingEndTheJobOnlyAfterTheTimeout) {
  Scenario job(kByHand);
  job.start();
  std::uint32_t generation = 1;
  double seconds = 0;
  for (std::string said; !mentions(said, {"end 1: all workers are alive", "a bad cable"});) {
    said = job.say(10, message::Broken{generation, "a bad cable"});
    said += job.say(11, message::Broken{generation++, "a bad cable"});
    for (; !mentions(said, {"<- rank 0"}) && !mentions(said, {"end 1"}); seconds += 0.1) {
      ASSERT_LT(seconds, 5);
      said += job.pass(0.05, {10, 11});
    }
  }
  EXPECT_GT(seconds, 3);
  EXPECT_LT(generation, 15U);
}

TEST(Tracker, ADamagedResultIsNamedAsTheCauseEvenIfItsConsequenceIsReportedFirst) {
  Scenario job(kByHand);
  job.start();
  job.say(10, message::Broken{1, "a peer aborted"});
  EXPECT_TRUE(mentions(job.say(11, message::Broken{1, "a flipped bit", false, true}),
                       {"a flipped bit; linking up again"}));
}

TEST(Tracker, OfTwoDamagedResultsTheFirstIsNamed) {
  Scenario job(kByHand);
  job.start();
  job.say(10, message::Broken{1, "a flipped bit", false, true});
  EXPECT_TRUE(mentions(job.say(11, message::Broken{1, "an aborted call", false, true}),
                       {"a flipped bit; linking up again"}));
}

TEST(Tracker, ProgressAfterABurstOfBreaksClearsTheirCount) {
  Scenario job(kByHand);
  job.start();
  for (std::uint32_t generation = 1; generation <= 6; ++generation) {
    const bool last = generation == 6;
    std::string said = job.pass(last ? 6 : 0, {10, 11});
    said += job.say(10, message::Broken{generation, "a reset", last});
    said += job.say(11, message::Broken{generation, "a reset"});
    for (int ticks = 0; ticks < 30 && !mentions(said, {"<- rank 0"}); ++ticks)
      said += job.pass(0.05, {10, 11});
    ASSERT_TRUE(mentions(said, {fmt::format("rank 0 in {}", generation + 1)}));
  }
}

TEST(Tracker, RefusesWorkersOfAnotherShapeOrVersion) {
  Scenario job(kByHand);
  EXPECT_TRUE(mentions(job.join(10, 2), {"dismissed: DMLC_TASK_ID is 2"}));
  EXPECT_TRUE(mentions(job.say(11, message::Join{"0.0.0"}), {"dismissed", "0.0.0"}));
  EXPECT_TRUE(mentions(job.say(12, message::Join{std::string(version()), 0, 0, 5}),
                       {"DMLC_NUM_WORKER is 5"}));
}

}  // namespace
}  // namespace treering
