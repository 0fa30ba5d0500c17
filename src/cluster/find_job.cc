#include "cluster/find_job.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/interrupt.h"
#include "base/log.h"
#include "cluster/address_file.h"
#include "cluster/hosted_tracker.h"
#include "cluster/old_tracker_proxy.h"
#include "cluster/scheduler.h"
#include "cluster/spare_ports.h"
#include "collective/tracker_client.h"
#include "net/addresses.h"
#include "net/connect.h"

namespace treering {
namespace {

constexpr double kLongestPause = 1;
constexpr double kNoticeSeconds = 20;
// Even if the scheduler replaces no worker, one whose connection was reset may reconnect.
constexpr double kRedialSeconds = 5;
// The Job controller waits this long before it replaces a pod whose index has failed often.
constexpr double kLongestPodBackoff = 600;
// Task 0 gets this long to listen on the agreed port, before the others also try the spare ones.
constexpr double kSpareSeconds = 2;
constexpr double kStaggerSeconds = 0.3;
constexpr std::uint32_t kMaxStaggeredRanks = 16;
constexpr const char* kEveryInterface = "";

// One worker's search for its tracker. There is a public function for each way to name the tracker.
class Search {
 public:
  Search(const Variables& variables, std::optional<Placement> placement, const std::string& job)
      : variables_(variables),
        placement_(std::move(placement)),
        config_{.token = token_for(variables, job)} {
    const auto silence = variables.seconds("TREERING_TIMEOUT");
    const auto rejoin = variables.seconds("TREERING_REJOIN_TIMEOUT");
    JobTimeouts& timeouts = hosting_.timeouts;
    if (variables.text("JOB_COMPLETION_INDEX")) timeouts.rejoin += kLongestPodBackoff;
    timeouts = {silence.value_or(timeouts.silence), rejoin.value_or(timeouts.rejoin)};
    hosting_.slow_seconds =
        variables.seconds("TREERING_SLOW_NOTICE").value_or(hosting_.slow_seconds);
    hosting_.min_workers = variables.number<std::uint32_t>("TREERING_MIN_WORKERS").value_or(0);
    hosting_.in_task_0 = true;
    hosting_.logs_milestones = variables.text("TREERING_LOG_MILESTONES").has_value();

    // A scheduler's tasks may start minutes apart.
    config_.connect_timeout =
        rejoin.value_or(silence.value_or(scheduled() ? timeouts.rejoin : timeouts.silence));
    if (rejoin || (!silence && scheduled()))
      config_.connect_timeout_name = "TREERING_REJOIN_TIMEOUT";
    config_.stall_timeout =
        variables.seconds("TREERING_STALL_TIMEOUT").value_or(config_.stall_timeout);
    config_.log_limit =
        variables.number<std::uint64_t>("TREERING_LOG_LIMIT").value_or(config_.log_limit);
    config_.attempt = variables.number<std::uint32_t>("DMLC_NUM_ATTEMPT").value_or(0);
    config_.port = variables.number<std::uint16_t>("DMLC_WORKER_PORT").value_or(0);
    config_.workers = variables.number<std::uint32_t>("DMLC_NUM_WORKER")
                          .value_or(placement_ ? placement_->workers : 0);
    config_.task = placement_ ? placement_->task : kAnyTask;

    if (placement_ && placement_->for_restarts && !rejoin) {
      hosting_.replacement = {kRedialSeconds,
                              fmt::format("{} restarts no worker; {}", placement_->scheduler,
                                          *placement_->for_restarts)};
      config_.tracker_patience = kRedialSeconds;
    } else if (scheduled()) {
      config_.tracker_patience = timeouts.rejoin;  // the tracker is restarted with task 0
    }
  }

  // This task will join only to tell the others that it could not start.
  void set_failure(const Failure& failure) {
    config_.failure = failure;
    config_.connect_timeout = std::min(config_.connect_timeout, kLateStartSeconds);
  }

  // Uses DMLC_TRACKER_URI, where there may be our tracker, Rabit's, or none yet.
  JobConfig at_uri(const std::string& host, bool needs_task) {
    config_.tracker = {host,
                       variables_.required<std::uint16_t>("DMLC_TRACKER_PORT", "DMLC_TRACKER_URI")};
    check_host(host, "DMLC_TRACKER_URI");
    const auto task_id = variables_.text("DMLC_TASK_ID");
    if (task_id) config_.task = parse_as<std::uint32_t>(*task_id).value_or(kAnyTask);
    if (config_.task == kAnyTask) config_.task_name = task_id.value_or("");
    if (!tracker_is_ours()) {
      has_spare_ports_ = scheduled() && config_.task != 0;
      Dialled found =
          await_tracker("check that it runs, and DMLC_TRACKER_URI and DMLC_TRACKER_PORT",
                        [this] { return host_if_nobody_does(); });
      if (found.old_tracker) return under_old_tracker(std::move(found.old_tracker));
    }
    if (needs_task && config_.task == kAnyTask)
      config_.task = variables_.required<std::uint32_t>("DMLC_TASK_ID", "DMLC_TRACKER_URI");
    return config_;
  }

  JobConfig at_master(const std::string& host) {
    const std::uint16_t port = port_beside_master(variables_);
    check_host(host, "MASTER_ADDR");
    config_.tracker = {one_host() ? kThisHost : host, port};
    if (config_.task == 0) {
      host_at_known_address(/*may_move=*/!variables_.text("DMLC_TRACKER_PORT"));
    } else {
      has_spare_ports_ = true;
      await_tracker("check that task 0 has started, on the host MASTER_ADDR");
    }
    return config_;
  }

  JobConfig by_file(const AddressFile& file) {
    if (config_.task == 0) {
      // The next command of a script must not find this job's tracker.
      config_.tracker = host_tracker({one_host() ? kThisHost : kEveryInterface, 0},
                                     {.on_settled = [file] { file.remove(); },
                                      .on_closed =
                                          [file](bool settled) {
                                            if (!settled) file.remove();
                                          }});
      config_.tracker.host = host_to_announce(config_.tracker);
      file.write(config_.tracker);
      return config_;
    }
    // The file of a job that was killed and queued again names a tracker that is gone.
    address_may_be_stale_ = true;
    await_tracker(
        fmt::format("check that task 0 has started, and can write {}. Without a shared home, set "
                    "TREERING_TOKEN to a secret, DMLC_TRACKER_URI to task 0's host and "
                    "DMLC_TRACKER_PORT to a free port",
                    file.path()),
        {}, [&] { return file.read(); });
    return config_;
  }

 private:
  bool in_kubernetes() const { return variables_.text("KUBERNETES_SERVICE_HOST").has_value(); }
  // Our launchers and RabitTracker.worker_args() say so through these variables.
  bool tracker_is_ours() const {
    return variables_.is_setting("TREERING_TOKEN") ||
           (variables_.text("TREERING_LAUNCHED") && !variables_.is_setting("DMLC_TRACKER_URI"));
  }
  bool scheduled() const {
    const bool in_pod = in_kubernetes() || variables_.text("JOB_COMPLETION_INDEX");
    return placement_ || (in_pod && !tracker_is_ours());
  }
  bool one_host() const { return placement_ && placement_->one_host; }

  Dialled try_tracker() {
    const auto has_passed = [&](double seconds) {
      return seconds_between(began_) > std::min(seconds, config_.connect_timeout / 2);
    };
    const double timeout = std::min(config_.connect_timeout, hosting_.timeouts.silence);
    Dialled found = has_spare_ports_ ? contact_with_spares(config_.tracker, config_.token, timeout,
                                                           has_passed(kSpareSeconds))
                                     : contact(config_.tracker, config_.token, timeout);
    // Another job's tracker may have the port, and have driven ours to a spare one.
    const bool may_be_elsewhere =
        address_may_be_stale_ || (has_spare_ports_ && !has_passed(kLateStartSeconds));
    if (found.wrong_token && !may_be_elsewhere) refuse_token(config_.tracker);
    return found;
  }

  // Retries until a tracker answers or `instead` returns true. `locate` may update the address.
  Dialled await_tracker(const std::string& advice, const std::function<bool()>& instead = {},
                        const std::function<std::optional<Address>()>& locate = {}) {
    const double limit = config_.connect_timeout;
    bool told = false;
    while (true) {
      const std::optional<Address> address = locate ? locate() : config_.tracker;
      std::string problem = "the tracker's address has not come";
      if (address) {
        config_.tracker = *address;
        Dialled found = try_tracker();
        if (found.link || (found.old_tracker && !address_may_be_stale_)) return found;
        problem = fmt::format("cannot reach the tracker at {}: {}", address->text(), found.error);
      }
      if (instead && instead()) return {};
      const double waited = seconds_between(began_);
      if (waited >= limit)
        fail("{}\n  It was tried for {:g} s ({}).\n  next: {}", problem, limit,
             config_.connect_timeout_name, advice);
      if (waited > kNoticeSeconds && limit > 2 * kNoticeSeconds && !std::exchange(told, true))
        log_notice(fmt::format("{}; trying for {:g} s in all\n  next: {}", problem, limit, advice));
      pause_for(std::clamp(waited / 10, 0.02, kLongestPause));
    }
  }

  bool host_if_nobody_does() {
    if (config_.task != 0 || config_.workers == 0) return false;
    // Workers that are started by hand may well be ahead of their tracker.
    if (!scheduled() && seconds_between(began_) < config_.connect_timeout / 3) return false;
    const std::string& host = config_.tracker.host;
    // A pod's full name resolves late, but starts with its host name.
    if (!host.starts_with(host_name() + ".") && !is_own_address(host)) return false;
    if (!scheduled()) {
      log_notice(fmt::format("nobody has started a tracker at {}, so task 0 hosts it",
                             config_.tracker.text()));
      hosting_.replacement.seconds =
          std::exchange(hosting_.timeouts.rejoin, config_.connect_timeout);
    }
    host_at_known_address(/*may_move=*/false);
    return true;
  }

  // Without `may_move`, the user has chosen the port, and a spare one only serves to tell the other
  // tasks that it is taken.
  void host_at_known_address(bool may_move) {
    // Kubeflow tells task 0 "localhost", and the others its name. So do some users of torchrun.
    const bool spread =
        !one_host() && (in_kubernetes() || (placement_ && variables_.text("LOCAL_WORLD_SIZE")));
    const bool local = is_loopback(config_.tracker.host) && !spread;
    const std::string host = local ? config_.tracker.host : kEveryInterface;
    try {
      host_tracker({host, config_.tracker.port}, {});
    } catch (const Error& error) {
      const Failure failure{kExitFailed,
                            fmt::format("task 0 cannot host the tracker; DMLC_TRACKER_PORT would "
                                        "give it another port\n  cause: {}",
                                        error.what())};
      if (!scheduled() || !host_on_spare_port(host)) failure.raise();
      if (!may_move && !config_.failure) config_.failure = failure;
    }
    // Task 0 connects by loopback, because its own name may not resolve yet.
    if (!local && !variables_.text("TREERING_INTERFACE")) config_.tracker.host = kThisHost;
  }

  bool host_on_spare_port(const std::string& host) {
    config_.token = spare_token(config_.token, config_.tracker.port);
    return std::ranges::any_of(spare_ports(config_.tracker.port), [&](std::uint16_t port) {
      try {
        config_.tracker.port = host_tracker({host, port}, {}).port;
        return true;
      } catch (const Error&) {
        return false;
      }
    });
  }

  Address host_tracker(const Address& address, HostedTracker::Hooks hooks) {
    if (config_.workers > kMaxWorkers) refuse("a job can have at most {} workers", kMaxWorkers);
    hosting_.workers = config_.workers;
    const auto tracker =
        std::make_shared<HostedTracker>(address, config_.token, hosting_, std::move(hooks));
    config_.hosted = tracker;
    return tracker->address();
  }

  JobConfig under_old_tracker(Descriptor connection) {
    const OldTrackerProxy old(
        config_.tracker, std::move(connection),
        config_.task == kAnyTask ? config_.task_name : std::to_string(config_.task),
        hosting_.timeouts);
    config_.task = old.rank();
    config_.workers = old.workers();
    // The stock dmlc-submit restarts a worker at once or never, and does not say which.
    const double wait =
        variables_.seconds("TREERING_REJOIN_TIMEOUT").value_or(hosting_.timeouts.silence);
    hosting_.replacement = {wait, "have it restarted, as by dmlc-submit --local-num-attempt 3"};
    config_.tracker_patience = wait;
    hosting_.timeouts.rejoin = wait;  // all have started, or there would be no ranks
    // The ranks take turns, because a second shutdown of one rank crashes Rabit's tracker.
    config_.on_tracker_gone = [old, turn = std::min(config_.task, kMaxStaggeredRanks)] {
      pause_for(turn * kStaggerSeconds);
      old.shut_down();
    };
    try {
      if (config_.task == 0) {
        host_for(old);
      } else {
        began_ = Clock::now();
        await_tracker("check that rank 0 still runs, and that its host can be reached", {},
                      [&] { return old.look_up(); });
      }
    } catch (const Error&) {
      config_.on_tracker_gone();
      throw;
    }
    return config_;
  }

  void host_for(const OldTrackerProxy& old) {
    const auto print = [old](const std::string& text) {
      try {
        old.print(text);
      } catch (const Error&) {
        write_stdout(text);
      }
    };
    const auto close = [old](bool settled) {
      if (settled) old.shut_down();
    };
    // The others look for a replacement where the first rank 0 was.
    const std::uint16_t port = old.look_up().value_or(Address{}).port;
    const bool local = is_loopback(config_.tracker.host);
    config_.tracker = host_tracker({local ? kThisHost : kEveryInterface, port},
                                   {.print = print, .on_closed = close});
    config_.tracker.host = host_to_announce(config_.tracker);
    old.publish(config_.tracker.port);
  }

  const Variables& variables_;
  std::optional<Placement> placement_;
  JobConfig config_;
  TrackerOptions hosting_;
  bool address_may_be_stale_ = false;
  bool has_spare_ports_ = false;
  Clock::time_point began_ = Clock::now();
};

std::optional<JobConfig> search_for_job(const Variables& variables, bool needs_task,
                                        const std::optional<Failure>& failure) {
  const auto uri = variables.text("DMLC_TRACKER_URI");
  // An explicit task or tracker overrides the variables of an enclosing scheduler.
  const bool is_explicit =
      uri && (variables.text("DMLC_TASK_ID") || variables.is_setting("DMLC_TRACKER_URI"));
  const std::optional<Placement> placement = is_explicit ? std::nullopt : read_placement(variables);
  // A launcher sees a failed start itself, and so does a user who starts workers by hand.
  if ((!uri || failure) && (!placement || placement->workers == 1)) return std::nullopt;
  const std::string job = uri ? "" : placement.value().job;
  Search search(variables, placement, job);
  if (failure) search.set_failure(*failure);
  if (uri) return search.at_uri(*uri, needs_task);
  if (const auto master = master_of(variables, placement.value())) return search.at_master(*master);
  return search.by_file(AddressFile(job));
}

}  // namespace

std::optional<JobConfig> find_job(const Variables& variables, bool needs_task) {
  return search_for_job(variables, needs_task, std::nullopt);
}

void announce_failed_start(const Failure& failure) {
  try {
    const auto job = search_for_job(Variables(), /*needs_task=*/false, failure);
    ActivityBoard board;
    if (job) TrackerClient(*job, board).await_assignment(0, "the job has not formed");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the tracker's answer is that failure
  }
}

std::optional<std::string> enclosing_job() {
  const Variables variables;
  if (variables.text("DMLC_TRACKER_URI")) return "DMLC_TRACKER_URI";
  const std::optional<Placement> placement = read_placement(variables);
  if (!placement || placement->workers == 1) return std::nullopt;
  return placement->scheduler;
}

}  // namespace treering
