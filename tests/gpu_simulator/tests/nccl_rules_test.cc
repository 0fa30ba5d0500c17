// The stand-in NCCL within one process.

#include <dlfcn.h>

#include <thread>

#include "gpu_simulator/tests/nccl_support.h"

namespace gpu_simulator {
namespace {

using Nccl = Simulated;
using Values = std::vector<std::int64_t>;

testing::AssertionResult refused(ncclResult_t result, ncclResult_t code, const std::string& why) {
  if (result == code) return mentions(ncclGetLastError(nullptr), {why});
  return testing::AssertionFailure() << "got " << ncclGetErrorString(result);
}

template <class T>
DeviceArray<T> on_device(int device, const std::vector<T>& values) {
  check(cudaSetDevice(device));
  return DeviceArray<T>(values);
}

// Two ranks that one thread drives, with their links made.
class NcclPair : public Simulated {
 protected:
  struct Member : Rank {
    Member(int device, const Values& input) : Rank(device), values(input) {}

    DeviceArray<std::int64_t> values;
  };

  void SetUp() override {
    Simulated::SetUp();
    a = std::make_unique<Member>(0, Values{1, 2});
    b = std::make_unique<Member>(1, Values{10, 20});
    const ncclUniqueId id = make_id();
    together([&] { a->join(id, 0, 2); }, [&] { b->join(id, 1, 2); });
    together([&] { a->sum(nullptr, 0); }, [&] { b->sum(nullptr, 0); });
    finish();
  }

  // Freeing memory would wait for a call that hangs.
  void TearDown() override {
    a->abort();
    b->abort();
  }

  static ncclResult_t in_group(const std::function<void()>& first,
                               const std::function<void()>& second) {
    ncclGroupStart();
    first();
    second();
    return ncclGroupEnd();
  }

  void together(const std::function<void()>& first, const std::function<void()>& second) const {
    EXPECT_EQ(in_group(first, second), ncclInProgress);
    EXPECT_EQ(a->settle(), ncclSuccess);
    EXPECT_EQ(b->settle(), ncclSuccess);
  }

  void finish() const {
    check(cudaStreamSynchronize(a->stream));
    check(cudaStreamSynchronize(b->stream));
  }

  ncclResult_t start_sums() const {
    return in_group([&] { a->sum(a->values.data(), 2); }, [&] { b->sum(b->values.data(), 2); });
  }

  // Out of place, with `x` on one rank and `y` on the other.
  template <class T>
  T reduced(ncclDataType_t type, ncclRedOp_t op, T x, T y) const {
    const auto first = on_device<T>(0, {x, 0});
    const auto second = on_device<T>(1, {y, 0});
    const auto reduce = [&](const Rank& rank, T* at) {
      ncclAllReduce(at, at + 1, 1, type, op, rank.communicator, rank.stream);
    };
    together([&] { reduce(*a, first.data()); }, [&] { reduce(*b, second.data()); });
    finish();
    const T result = second.read()[1];
    check(cudaSetDevice(0));
    EXPECT_EQ(first.read(), (std::vector{x, result}));
    return result;
  }

  std::unique_ptr<Member> a;
  std::unique_ptr<Member> b;
};

TEST_F(Nccl, PlainDlopenFindsIt) {
  void* const library = ::dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
  ASSERT_NE(library, nullptr) << ::dlerror();
  const auto get_version =
      reinterpret_cast<decltype(&ncclGetVersion)>(::dlsym(library, "ncclGetVersion"));
  ASSERT_EQ(get_version, &ncclGetVersion);
  int version = 0;
  EXPECT_EQ(get_version(&version), ncclSuccess);
  EXPECT_EQ(version / 100, 228);
}

TEST_F(NcclPair, EachTypeAndOperation) {
  EXPECT_EQ(reduced<std::int8_t>(ncclInt8, ncclMin, -1, 1), -1);
  EXPECT_EQ(reduced<std::uint8_t>(ncclUint8, ncclMin, 255, 1), 1);
  EXPECT_EQ(reduced<std::int32_t>(ncclInt32, ncclMax, -1, 1), 1);
  EXPECT_EQ(reduced<std::uint32_t>(ncclUint32, ncclMax, ~0U, 1), ~0U);
  EXPECT_EQ(reduced<std::int64_t>(ncclInt64, ncclSum, INT64_MAX, 1), INT64_MIN);
  EXPECT_EQ(reduced<std::uint64_t>(ncclUint64, ncclMin, UINT64_MAX, 5), 5U);
  EXPECT_EQ(reduced<float>(ncclFloat32, ncclSum, 0.5, 0.25), 0.75);
  EXPECT_EQ(reduced<double>(ncclFloat64, ncclMax, -2, -3), -2);
  EXPECT_EQ(counters().collectives, 2U * (1 + 8));
}

TEST_F(NcclPair, PollingOneDeviceMovesTheOther) {
  start_sums();
  ASSERT_EQ(b->settle(), ncclSuccess);
  while (cudaStreamQuery(b->stream) == cudaErrorNotReady) {
  }
  EXPECT_EQ(b->values.read(), (Values{11, 22}));
}

TEST_F(NcclPair, WorkThatIsAddedWhileACallIsInProgressOvertakesIt) {
  EXPECT_EQ(start_sums(), ncclInProgress);
  check(cudaMemsetAsync(a->values.data(), 0, 16, a->stream));
  ASSERT_EQ(b->settle(), ncclSuccess);
  finish();
  EXPECT_EQ(b->values.read(), (Values{10, 20}));
}

TEST_F(NcclPair, ACallWhileTheLastIsInProgress) {
  EXPECT_EQ(start_sums(), ncclInProgress);
  EXPECT_TRUE(refused(a->sum(a->values.data(), 2), ncclInvalidArgument, "in progress"));
}

TEST_F(NcclPair, OneThreadMustGroupItsCalls) {
  EXPECT_EQ(a->sum(a->values.data(), 2), ncclInProgress);
  EXPECT_TRUE(refused(b->sum(b->values.data(), 2), ncclInvalidUsage, "not in one group"));
}

TEST_F(NcclPair, CallsMustMatch) {
  together([&] { a->sum(a->values.data(), 2); }, [&] { b->sum(b->values.data(), 1); });
  testing::internal::CaptureStderr();
  while (a->state() == ncclSuccess && b->state() == ncclSuccess) cudaStreamQuery(a->stream);
  EXPECT_TRUE(mentions(testing::internal::GetCapturedStderr(),
                       {"mismatched calls", "2 values of type 4", "1 values of type 4"}));
}

TEST_F(NcclPair, AnotherDevicesBuffer) {
  EXPECT_TRUE(refused(a->sum(b->values.data(), 2), ncclUnhandledCudaError, "belongs to device 1"));
  EXPECT_EQ(a->state(), ncclUnhandledCudaError) << "an error sticks";
}

TEST_F(NcclPair, AnotherDevicesStream) {
  a->stream = b->stream;
  EXPECT_TRUE(
      refused(a->sum(a->values.data(), 2), ncclInvalidArgument, "the stream belongs to device 1"));
}

TEST_F(NcclPair, ABufferThatIsTooShort) {
  EXPECT_TRUE(refused(a->sum(a->values.data(), 3), ncclUnhandledCudaError, "out of bounds"));
}

TEST_F(NcclPair, AnAbortedCommunicatorIsGone) {
  ncclComm_t stale = a->communicator;
  EXPECT_EQ(a->abort(), ncclSuccess);
  EXPECT_TRUE(refused(ncclCommAbort(stale), ncclInvalidArgument, "was aborted"));
}

TEST_F(NcclPair, AMissingCallHangsUntilAbortedAndLeavesGarbage) {
  b->sum(b->values.data(), 2);
  ASSERT_EQ(b->settle(), ncclSuccess);
  EXPECT_TRUE(b->hangs());
  EXPECT_EQ(b->abort(), ncclSuccess);
  finish();
  for (const std::int64_t value : b->values.read()) EXPECT_TRUE(value < 0 || value > 22) << value;
}

TEST_F(Nccl, AThreadForEachRank) {
  constexpr int kRanks = 4;
  for (const bool blocking : {false, true}) {
    const ncclUniqueId id = make_id();
    std::vector<std::jthread> threads;
    threads.reserve(kRanks);
    for (int number = 0; number < kRanks; ++number) {
      threads.emplace_back([=] {
        const ncclResult_t expected = blocking ? ncclSuccess : ncclInProgress;
        Rank rank(number);
        const DeviceArray<std::int64_t> values(Values(100, number));
        EXPECT_EQ(rank.join(id, number, kRanks, blocking), expected);
        for (int call = 0; call < 20; ++call) {
          EXPECT_EQ(rank.settle(), ncclSuccess);
          EXPECT_EQ(rank.sum(values.data(), 100), expected);
        }
        EXPECT_EQ(rank.settle(), ncclSuccess);
        check(cudaStreamSynchronize(rank.stream));
        EXPECT_EQ(values.read(), Values(100, std::int64_t{0 + 1 + 2 + 3} << 2 * 19));
      });
    }
  }
}

TEST_F(Nccl, OneThreadMustGroupItsSetUp) {
  Rank first(0);
  Rank second(1);
  const ncclUniqueId id = make_id();
  EXPECT_EQ(first.join(id, 0, 2), ncclInProgress);
  EXPECT_TRUE(refused(second.join(id, 1, 2), ncclInvalidUsage, "not in one group"));
  EXPECT_TRUE(first.stays_in_progress());
}

TEST_F(Nccl, RanksThatDoNotFitTogether) {
  const auto join_second_as = [](int device, int rank, int ranks) {
    Rank first(0);
    Rank second(device);
    const ncclUniqueId id = make_id();
    ncclGroupStart();
    first.join(id, 0, 2);
    second.join(id, rank, ranks);
    ncclGroupEnd();
    return first.settle();
  };
  EXPECT_EQ(join_second_as(1, 1, 2), ncclSuccess);
  EXPECT_TRUE(refused(join_second_as(0, 1, 2), ncclInvalidUsage, "duplicate GPU"));
  EXPECT_TRUE(refused(join_second_as(1, 0, 2), ncclInvalidUsage, "rank 0 has joined twice"));
  EXPECT_TRUE(refused(join_second_as(1, 1, 3), ncclInvalidUsage, "counts 3 ranks"));
  EXPECT_TRUE(refused(join_second_as(1, 2, 2), ncclInvalidArgument, "no rank 2 of 2"));
}

TEST_F(Nccl, AnIdServesOnce) {
  const ncclUniqueId id = make_id();
  EXPECT_EQ(Rank(0).join(id, 0, 1, true), ncclSuccess);
  EXPECT_TRUE(refused(Rank(0).join(id, 0, 1, true), ncclInvalidUsage, "joined twice"));
  EXPECT_TRUE(refused(Rank(0).join({}, 0, 1, true), ncclSystemError, "no process holds"));
}

TEST_F(Nccl, ConfigurationMustBeInitialised) {
  static_assert(sizeof(ncclConfig_t) == 24);
  ncclConfig_t config{.magic = 0};
  ncclComm_t communicator = nullptr;
  EXPECT_TRUE(refused(ncclCommInitRankConfig(&communicator, 1, make_id(), 0, &config),
                      ncclInvalidArgument, "not initialised"));
}

TEST_F(Nccl, AGroupMustStartBeforeItEnds) {
  EXPECT_TRUE(refused(ncclGroupEnd(), ncclInvalidUsage, "no ncclGroupStart"));
}

TEST_F(Nccl, SetUpCanBeToldToFail) {
  restart_with("TREERING_SIMULATED_NCCL_SETUP", "fail");
  Rank rank(0);
  EXPECT_EQ(rank.join(make_id(), 0, 1), ncclInProgress);
  EXPECT_TRUE(refused(rank.settle(), ncclSystemError, "NCCL_SETUP"));
}

TEST_F(Nccl, SetUpCanBeToldToHang) {
  restart_with("TREERING_SIMULATED_NCCL_SETUP", "hang");
  Rank rank(0);
  rank.join(make_id(), 0, 1);
  EXPECT_TRUE(rank.stays_in_progress());
  EXPECT_EQ(rank.abort(), ncclSuccess);
}

}  // namespace
}  // namespace gpu_simulator
