#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cluster/find_job.h"
#include "collective/replay.h"

namespace treering {
namespace {

// These match benchmarks/allreduce_peer.h, so that the figures are comparable.
constexpr std::size_t kBatchBytes = 256U << 10;
constexpr std::size_t kMostCallsInBatch = 50;
constexpr std::size_t kWarmUpBatches = 2;
constexpr std::size_t kBytesInAll = 256U << 20;

struct Figure {
  std::size_t bytes = 0;
  double seconds = 0;  // the median, for one call
  std::string algorithm;
};

// It calls Replay as a user's program does, so the times include the cost of fault tolerance.
template <class Value>
class Bench {
 public:
  Bench(Session& session, bool keep_log)
      : session_(session), replay_(session, keep_log ? UINT64_MAX : 0) {
    replay_.load();
  }

  std::size_t rank() const { return replay_.seat().rank; }
  std::size_t size() const { return replay_.seat().size; }

  std::string transport() {
    std::string name;
    session_.attempt([&](Group& group) { name = group.transport(); });
    return name;
  }

  Figure measure(std::size_t bytes) {
    // Small enough for a float sum to be exact.
    const auto pattern = [](std::size_t i) { return i % 1009; };
    std::vector<Value> values(bytes / sizeof(Value));
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = static_cast<Value>(pattern(i) + rank() % 2);
    sum(values);
    for (std::size_t i = 0, odd_ranks = size() / 2; i < values.size(); ++i) {
      if (values[i] != static_cast<Value>(pattern(i) * size() + odd_ranks))
        fail("a sum of {} is wrong", count_of(bytes, "byte"));
    }
    std::ranges::fill(values, 0);
    const std::size_t calls = std::clamp<std::size_t>(kBatchBytes / bytes, 1, kMostCallsInBatch);
    std::vector<double> times(kWarmUpBatches +
                              std::clamp<std::size_t>(kBytesInAll / bytes, 7, 101));
    for (double& seconds : times) {
      replay_.checkpoint({}, std::nullopt);  // a barrier, which also empties the log
      const Clock::time_point start = Clock::now();
      for (std::size_t call = 0; call < calls; ++call) sum(values);
      seconds = seconds_between(start) / static_cast<double>(calls);
    }
    const std::span counted = std::span(times).subspan(kWarmUpBatches);
    std::ranges::sort(counted);
    Figure figure{bytes, counted[counted.size() / 2]};
    session_.attempt([&](Group& group) { figure.algorithm = group.algorithm_for(bytes, sum_); });
    return figure;
  }

  void finalize() { replay_.finalize(); }

 private:
  void sum(std::vector<Value>& values) {
    const auto bytes = std::as_writable_bytes(std::span(values));
    replay_.allreduce(bytes.data(), bytes, sum_, {});
  }

  Session& session_;
  Replay replay_;
  const Reducer sum_ = sum_of<Value>();
};

template <class Value>
void measure_all(const BenchCommand& command, Session& session) {
  Bench<Value> bench(session, command.keep_log);
  if (session.restarts() > 0) fail("a worker was lost, so the times would mean nothing");
  if (bench.size() < 2) {
    refuse(
        "allreduce needs two workers or more\n  next: add --workers N, or start it under a "
        "launcher");
  }
  if (command.keep_log && !session.restarts_allowed())
    refuse("a job that allows no restarts keeps no log; allow some, or leave --keep-log out");
  const std::string transport = bench.transport();
  const auto print = [&](const std::string& text) {
    if (bench.rank() == 0) session.print(text);
  };
  if (!command.json) {
    print(fmt::format("allreduce of {} by {} workers over {}\n{:>13} {:>13} {:>9}  algorithm\n",
                      command.integers ? "int32" : "float32", bench.size(), transport, "bytes",
                      "microseconds", "bus GB/s"));
  }
  const auto workers = static_cast<double>(bench.size());
  for (const std::size_t size : command.sizes) {
    const auto [bytes, seconds, algorithm] = bench.measure(size);
    // What each link carries in a ring, as NCCL's tests count it.
    const double bus = static_cast<double>(bytes) * 2 * (workers - 1) / workers / seconds;
    print(command.json
              ? fmt::format(R"({{"workers": {}, "transport": "{}", "bytes": {}, "seconds": {}, )"
                            R"("bus_bytes_per_second": {:.0f}, "algorithm": "{}"}})"
                            "\n",
                            bench.size(), transport, bytes, seconds, bus, algorithm)
              : fmt::format("{:13} {:13.2f} {:9.3f}  {}\n", bytes, seconds * 1e6, bus / 1e9,
                            algorithm));
  }
  bench.finalize();
}

}  // namespace

int execute(const BenchCommand& command) {
  Session session(find_job());
  try {
    command.integers ? measure_all<std::int32_t>(command, session)
                     : measure_all<float>(command, session);
    return 0;
  } catch (const std::exception& error) {
    const Failure failure = describe(error);
    if (!session.fail_job(failure)) log_error(failure.message);
    return failure.status;
  }
}

}  // namespace treering
