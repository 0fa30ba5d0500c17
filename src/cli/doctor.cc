#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/cores.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cluster/find_job.h"
#include "cluster/scheduler.h"
#include "collective/link_check.h"
#include "cpu/kernels.h"
#include "gpu/backend.h"
#include "net/addresses.h"
#include "net/shared_pipe.h"
#include "tracker/launch/slurm.h"

namespace treering {
namespace {

// A link counts as slow by these ratios to the best link between machines.
constexpr double kSlowBandwidth = 0.25;
constexpr double kSlowRoundTrip = 10;
constexpr double kShortRoundTrip = 2e-3;  // a busy host alone may take that long
constexpr std::size_t kMostLinksListed = 28;

std::string simd() {
  std::vector<std::string_view> names;
  for (const Kernels& kernels : available_kernels()) names.push_back(kernels.name);
  return fmt::format("{} (of {})", choose_kernels().name, fmt::join(names, ", "));
}

std::string cpu() {
  const CoreLimits limits = own_core_limits();
  int allowed = 0;
  for (const std::uint64_t word : limits.affinity) allowed += std::popcount(word);
  const auto tightest = std::ranges::min_element(limits.quotas, {}, &CpuQuota::cores);
  return fmt::format(
      "{} to use ({} in the affinity mask, {})", count_of(usable_cores(), "core"), allowed,
      tightest == limits.quotas.end() ? "no quota"
                                      : fmt::format("a quota of {:g}", tightest->cores));
}

std::string shared_memory() {
  try {
    SharedPipe::make_memory();
    return "works";
  } catch (const Error& error) {
    return fmt::format("{}; workers on this machine would use TCP", error.what());
  }
}

std::string gpus() {
  const gpu::Inventory found = gpu::find_gpus();
  std::vector<std::string> names;
  names.reserve(found.gpus.size());
  for (const gpu::GpuInfo& one : found.gpus)
    names.push_back(fmt::format("cuda:{} {}", one.number, one.name));
  return names.empty() ? "none: " + found.problem : fmt::format("{}", fmt::join(names, ", "));
}

std::string scheduler() {
  if (environment_variable("TREERING_LAUNCHED")) return "treering's launcher";
  if (const auto placement = read_placement(Variables())) return placement->scheduler;
  if (environment_variable("DMLC_TRACKER_URI")) return "a tracker at DMLC_TRACKER_URI";
  if (const auto nodes = slurm_allocation(); !nodes.empty())
    return "a Slurm allocation of " + count_of(nodes.size(), "node");
  return environment_variable("KUBERNETES_SERVICE_HOST") ? "Kubernetes, with no job" : "none";
}

// A wrong setting is reported as one finding, so that it does not hide the others.
std::string describe_machine() {
  std::vector<std::vector<std::string>> rows;
  const auto add = [&](const char* name, const auto& find) {
    try {
      rows.push_back({"", name, find()});
    } catch (const Error& error) {
      const std::string_view what = error.what();
      rows.push_back({"", name, fmt::format("PROBLEM: {}", what.substr(0, what.find('\n')))});
    }
  };
  add("build", [] { return fmt::format("{}; {}", build_options(), gpu::describe_build()); });
  add("SIMD", simd);
  add("CPU", cpu);
  add("shared memory", shared_memory);
  add("NVIDIA driver", gpu::describe_driver);
  add("GPUs", gpus);
  add("NCCL", gpu::describe_nccl);
  add("interfaces", describe_interfaces);
  add("scheduler", scheduler);
  return fmt::format("treering {} on {}\n{}", version(), on_one_line(host_name()), aligned(rows));
}

std::string name_link(const LinkResult& link, const std::vector<Peer>& peers) {
  return on_one_line(fmt::format("rank {} on {} and rank {} on {}", link.low,
                                 peers.at(link.low).host_name, link.high,
                                 peers.at(link.high).host_name));
}

std::string describe_links(const LinkResults& results, const std::vector<Peer>& peers) {
  // Within a machine, jobs share memory and leave the link idle.
  const auto crosses = [&](const LinkResult& link) {
    return peers.at(link.low).machine != peers.at(link.high).machine;
  };
  std::vector<LinkResult> working = results.known;
  std::erase_if(working, [](const LinkResult& link) { return !link.problem.empty(); });
  LinkResult best{.round_trip = HUGE_VAL};
  for (const LinkResult& link : working) {
    if (!crosses(link)) continue;
    best.round_trip = std::min(best.round_trip, link.round_trip);
    best.bytes_per_second = std::max(best.bytes_per_second, link.bytes_per_second);
  }
  std::vector<std::vector<std::string>> rows = {{"", "between", "round trip", "each way", ""}};
  std::size_t slow_links = 0;
  for (const LinkResult& link : working) {
    const bool slow =
        crosses(link) &&
        (link.bytes_per_second < kSlowBandwidth * best.bytes_per_second ||
         link.round_trip > std::max(kSlowRoundTrip * best.round_trip, kShortRoundTrip));
    slow_links += slow ? 1 : 0;
    if (!slow && working.size() > kMostLinksListed) continue;
    rows.push_back({"", name_link(link, peers), fmt::format("{:.3f} ms", link.round_trip * 1e3),
                    fmt::format("{:.1f} MB/s", link.bytes_per_second / 1e6), slow ? "SLOW" : ""});
  }
  std::string text = fmt::format("links over TCP: {} of {} work, {} slow", working.size(),
                                 results.links, slow_links);
  if (best.bytes_per_second > 0) {
    text += fmt::format("; the best between machines: {:.3f} ms, {:.1f} MB/s",
                        best.round_trip * 1e3, best.bytes_per_second / 1e6);
  }
  return text + "\n" + (rows.size() > 1 ? aligned(rows) : "");
}

// All output goes through the tracker, since a worker may be unable to reach its peers.
int examine_job(TrackerClient& tracker, const message::Assignment& assignment,
                const std::string& machine) {
  const auto print = [&](const std::string& text) {
    if (!tracker.send(message::Text{text})) write_stdout(text);
  };
  if (assignment.generation > 1) fail("{}", kLostDuringCheck);
  const std::vector<Peer>& peers = assignment.peers;
  const auto first_here = std::ranges::find(peers, peers[assignment.rank].machine, &Peer::machine);
  if (first_here - peers.begin() == assignment.rank) print(machine);

  const LinkResults results = check_links(tracker, assignment);
  for (const LinkResult& link : results.own) {
    if (link.problem.empty()) continue;
    print(fmt::format("BROKEN between {}: {}\n", name_link(link, peers), link.problem));
  }
  if (assignment.rank == 0) print(describe_links(results, peers));
  try {
    tracker.finish(assignment.generation);  // returns once every rank has printed its findings
  } catch (const GroupBroken&) {
    fail("{}", kLostDuringCheck);
  }
  const auto working = static_cast<std::size_t>(
      std::ranges::count(results.known, std::string(), &LinkResult::problem));
  if (assignment.rank > 0 || working == results.links) return 0;
  fail("{} of {} broken, or out of rank 0's reach\n  next: mend those marked BROKEN",
       results.links - working, count_of(results.links, "link"));
}

}  // namespace

int run_doctor() {
  // This runs before joining, so that no peer waits for a slow GPU driver.
  const std::string machine = describe_machine();
  ActivityBoard board;
  board.set_place("testing links");
  std::optional<TrackerClient> tracker;
  std::optional<message::Assignment> assignment;
  try {
    if (const std::optional<JobConfig> job = find_job()) {
      assignment = tracker.emplace(*job, board).await_assignment(0, "the job has not formed");
      return examine_job(*tracker, *assignment, machine);
    }
  } catch (const std::exception& error) {
    if (!assignment) write_stdout(machine);
    const Failure failure = describe(error);
    if (!tracker || !tracker->fail_job(failure)) log_error(failure.message);
    return failure.status;
  }
  write_result(machine);
  return 0;
}

}  // namespace treering
