#include "process.h"

#include <algorithm>
#include <csignal>

namespace treering::simulation {
namespace {

// Unwinds a process that is dead, and whose host no longer sends anything.
struct Killed {};

constexpr double kShortestWait = 1e-3;

}  // namespace

Process::Process(World& world, Wires& wires, Host& host, JobConfig job, const Program& program,
                 std::function<void(const Exit&)> on_exit)
    : world_(world),
      wires_(wires),
      host_(host),
      loop_(world, wires, host),
      task_(job.task),
      listener_id_(world.bits() | 1U),
      on_exit_(std::move(on_exit)) {
  job.network = std::shared_ptr<Network>(this, [](Network* /*not owned*/) {});
  fiber_ = std::make_unique<Fiber>([this, job, program] {
    try {
      if (host_.is_alive) run(job, program);
    } catch (const Violation& violation) {
      exit_ = {kExitFailed, 0, violation.what(), true};
    } catch (const Killed&) {  // NOLINT(bugprone-empty-catch): `kill` has set the exit
    }
  });
  wires.on_change(host, [this] { wake(); });
  resume_at(now());
}

// It ends a job as the command does.
void Process::run(const JobConfig& job, const Program& program) {
  Session session(job);
  try {
    program(session, *this);
  } catch (const WorkerError& error) {
    exit_ = {kExitFailed, 0, error.what()};
  } catch (const Error& error) {
    const Failure failure = describe(error);
    exit_ = {failure.status, 0, failure.message};
    session.fail_job(failure);
  }
}

void Process::kill() {
  if (!fiber_) return;
  wires_.bury(host_);
  exit_ = {0, SIGKILL, "killed"};
  resume();
}

void Process::resume() {
  ++resumptions_;
  fiber_->resume();
  if (!fiber_->has_returned()) return;
  fiber_.reset();
  on_exit_(exit_);
}

void Process::resume_at(Clock::time_point time) {
  world_.at(time, &host_, [this, expected = resumptions_] {
    if (resumptions_ == expected) resume();
  });
}

void Process::wake() { resume_at(now()); }

void Process::suspend(double seconds) {
  if (host_.is_alive) {
    resume_at(world_.in(std::max(seconds, kShortestWait)));
    fiber_->suspend();
  }
  if (!host_.is_alive) throw Killed();  // NOLINT(bugprone-std-exception-baseclass)
}

void Process::pass(double seconds) {
  const Clock::time_point end = world_.in(seconds);
  while (now() < end) suspend(seconds_between(now(), end));
}

void Process::compute(double most_seconds) { pass(world_.up_to(most_seconds)); }

void Process::work(double seconds) { pass(now() < host_.weak_until ? 8 * seconds : seconds); }

CpuShare Process::measure_cpu_share(double seconds) {
  pass(seconds);
  return now() < host_.slow_until ? CpuShare{0.2, 0.8} : CpuShare{};
}

void Process::sleep(std::unique_lock<std::mutex>& lock, double seconds) {
  lock.unlock();
  suspend(seconds);
  lock.lock();
}

void Process::poll(std::span<pollfd> watched, int milliseconds) {
  const auto look = [&] {
    for (pollfd& one : watched) {
      const short interrupted = is_interrupted_ ? POLLIN : 0;
      one.revents = one.fd == kInterrupt ? interrupted : wires_.ready_events(one);
    }
    return std::ranges::any_of(watched, &pollfd::revents);
  };
  if (look()) return;
  suspend(milliseconds / 1e3);
  look();
}

void Process::set_interrupt(bool is_set) {
  is_interrupted_ = is_set;
  if (is_set) wake();
}

void Process::dial_tracker(const Address& /*address*/, double timeout, OnDialled on_done) {
  wires_.dial(host_, Wires::kTracker, {}, timeout, on_done);
}

void Process::dial_peer(const Peer& peer, Caller caller, double timeout, OnDialled on_done) {
  wires_.dial(host_, peer.listener, caller, timeout, on_done);
}

Address Process::listen(const Dialled& /*tracker*/, OnCaller on_caller) {
  wires_.listen(listener_id_, host_, std::move(on_caller));
  return {"127.0.0.1", 1};
}

}  // namespace treering::simulation
