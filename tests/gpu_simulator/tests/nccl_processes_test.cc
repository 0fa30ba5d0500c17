// The stand-in NCCL between real processes.

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <deque>
#include <fstream>
#include <sstream>
#include <thread>

#include "gpu_simulator/tests/nccl_support.h"

namespace gpu_simulator {
namespace {

using NcclProcesses = Simulated;
using Values = std::vector<std::int64_t>;

constexpr int kRanks = 4;

// One end of the line between the test and a child.
struct Line {
  int socket = -1;

  template <class T>
  void send(const T& value) const {
    ASSERT_EQ(::send(socket, &value, sizeof value, MSG_NOSIGNAL), ssize_t{sizeof value});
  }

  template <class T>
  T receive() const {
    T value{};
    if (::recv(socket, &value, sizeof value, 0) != ssize_t{sizeof value}) {
      throw std::runtime_error("the other process has ended");
    }
    return value;
  }
};

// Runs `work` in a process that exits with 0 if all its expectations held.
class Child {
 public:
  explicit Child(const std::function<void(Line)>& work) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) != 0) std::abort();
    std::fflush(nullptr);
    pid_ = ::fork();
    if (pid_ < 0) std::abort();
    if (pid_ == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      EXPECT_NO_THROW(work({ends[1]}));
      std::fflush(nullptr);
      ::_exit(testing::Test::HasFailure() ? 1 : 0);
    }
    ::close(ends[1]);
    line = {ends[0]};
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (pid_ != 0 && ::kill(pid_, SIGKILL) == 0) wait();
    ::close(line.socket);
  }

  // The exit status, or minus the signal.
  int wait() {
    int status = 0;
    ::waitpid(std::exchange(pid_, 0), &status, 0);
    return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
  }

  Line line;

 private:
  pid_t pid_ = 0;
};

using Work = std::function<void(int number, Line line)>;

std::deque<Child> start_job(int ranks, const Work& work) {
  std::deque<Child> children;
  for (int number = 0; number < ranks; ++number) {
    children.emplace_back([&](Line line) {
      restart_with("CUDA_VISIBLE_DEVICES", std::to_string(number));
      work(number, line);
    });
  }
  return children;
}

// The test's side of `join`: it hands rank 0's id to everyone.
void share_id(std::deque<Child>& children) {
  const auto id = children[0].line.receive<ncclUniqueId>();
  for (const Child& child : children) child.line.send(id);
}

ncclResult_t join(Rank& rank, int number, int ranks, Line line) {
  if (number == 0) line.send(make_id());
  rank.join(line.receive<ncclUniqueId>(), number, ranks);
  return rank.settle();
}

void expect_a_sum(const Rank& rank, int number, int ranks, std::size_t count) {
  Values input(count);
  Values expected(count);
  for (std::size_t i = 0; i < count; ++i) {
    input[i] = static_cast<std::int64_t>(i + 1) << number;
    expected[i] = static_cast<std::int64_t>(i + 1) * ((1 << ranks) - 1);
  }
  const DeviceArray<std::int64_t> values(input);
  EXPECT_EQ(rank.sum(values.data(), count), ncclInProgress);
  EXPECT_EQ(rank.settle(), ncclSuccess);
  check(cudaStreamSynchronize(rank.stream));
  EXPECT_TRUE(values.read() == expected) << count;
}

int segments_made_by(pid_t pid) {
  std::ifstream table("/proc/sysvipc/shm");
  int count = 0;
  for (std::string row; std::getline(table, row);) {
    std::array<std::string, 5> fields;  // the last is the maker
    std::istringstream words(row);
    for (std::string& field : fields) words >> field;
    if (fields.back() == std::to_string(pid)) ++count;
  }
  return count;
}

TEST_F(NcclProcesses, FourAllreduce) {
  auto children = start_job(kRanks, [](int number, Line line) {
    Rank rank(0);
    ASSERT_EQ(join(rank, number, kRanks, line), ncclSuccess);
    for (const std::size_t count : {1U, 1000U, 300'001U, 7U}) {
      expect_a_sum(rank, number, kRanks, count);
    }
    EXPECT_EQ(counters().collectives, 4U);
  });
  share_id(children);
  for (Child& child : children) EXPECT_EQ(child.wait(), 0);
}

TEST_F(NcclProcesses, SurvivorsOfAKillHangUntilTheyAbortAndThenStartAnew) {
  auto children = start_job(kRanks, [](int number, Line line) {
    if (number == kRanks - 1) restart_with("TREERING_SIMULATED_NCCL_KILL", "2");
    Rank rank(0);
    ASSERT_EQ(join(rank, number, kRanks, line), ncclSuccess);
    expect_a_sum(rank, number, kRanks, 10);

    const DeviceArray<std::int64_t> values(Values(10, 1));
    rank.sum(values.data(), 10);
    EXPECT_EQ(rank.settle(), ncclSuccess);
    if (number == kRanks - 1) cudaStreamSynchronize(rank.stream);
    line.receive<bool>();  // the victim is dead
    EXPECT_TRUE(rank.hangs());
    EXPECT_EQ(rank.abort(), ncclSuccess);
    check(cudaStreamSynchronize(rank.stream));
    for (const std::int64_t value : values.read()) EXPECT_TRUE(value < 0 || value > kRanks);

    ASSERT_EQ(join(rank, number, kRanks - 1, line), ncclSuccess);
    expect_a_sum(rank, number, kRanks - 1, 10);
  });
  share_id(children);
  ASSERT_EQ(children.back().wait(), -SIGKILL);
  children.pop_back();
  for (const Child& child : children) child.line.send(true);
  share_id(children);
  for (Child& child : children) EXPECT_EQ(child.wait(), 0);
}

TEST_F(NcclProcesses, TwoShareAGpuOnlyIfTheirHostIdsDiffer) {
  for (const bool differ : {false, true}) {
    auto children = start_job(2, [&](int number, Line line) {
      restart_with("CUDA_VISIBLE_DEVICES", "2");
      restart_with("NCCL_HOSTID", std::to_string(differ ? number : 0));
      Rank rank(0);
      ASSERT_EQ(join(rank, number, 2, line), differ ? ncclSuccess : ncclInvalidUsage);
      if (differ) expect_a_sum(rank, number, 2, 10);
    });
    share_id(children);
    for (Child& child : children) EXPECT_EQ(child.wait(), 0);
  }
}

TEST_F(NcclProcesses, AKilledProcessLeavesNothingBehind) {
  pid_t pid = 0;
  {
    const Child child([](Line line) {
      make_id();
      line.send(::getpid());
      ::pause();
    });
    pid = child.line.receive<pid_t>();
    EXPECT_EQ(segments_made_by(pid), 1);
  }
  EXPECT_EQ(segments_made_by(pid), 0);
}

// These two run in a child, since their communicators never go away.

TEST_F(NcclProcesses, AbortCanBeToldToFail) {
  Child child([](Line) {
    restart_with("TREERING_SIMULATED_NCCL_ABORT", "fail");
    Rank rank(0);
    rank.join(make_id(), 0, 2);
    EXPECT_EQ(ncclCommAbort(rank.communicator), ncclSystemError);
    EXPECT_TRUE(rank.stays_in_progress());
  });
  EXPECT_EQ(child.wait(), 0);
}

TEST_F(NcclProcesses, AbortCanBeToldToHangWhileOtherThreadsGoOn) {
  Child child([](Line) {
    restart_with("TREERING_SIMULATED_NCCL_ABORT", "hang");
    Rank rank(0);
    rank.join(make_id(), 0, 2);
    const std::jthread aborter([&] {
      ncclCommAbort(rank.communicator);
      ::_exit(1);
    });
    ::_exit(rank.stays_in_progress() ? 0 : 2);
  });
  EXPECT_EQ(child.wait(), 0);
}

}  // namespace
}  // namespace gpu_simulator
