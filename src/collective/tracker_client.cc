#include "collective/tracker_client.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/hash.h"
#include "base/interrupt.h"
#include "collective/group.h"
#include "net/addresses.h"

namespace treering {
namespace {

constexpr double kFirstDialPause = 0.1;
constexpr double kRedialPause = 0.5;
constexpr double kRedialSeconds = 5;
constexpr double kLookSeconds = 0.2;
constexpr double kVerdictSeconds = 5;
constexpr double kMomentSeconds = 2;
constexpr std::size_t kMostGenerationsAhead = 4;

std::uint64_t own_invocation() {
  std::error_code ignored;
  std::string text = std::filesystem::current_path(ignored);
  std::ifstream words("/proc/self/cmdline");
  for (std::string word; std::getline(words, word, '\0');) text += '\0' + word;
  return checksum(std::as_bytes(std::span(text)));
}

message::Join describe_self(const JobConfig& config, std::uint64_t listener) {
  return {.version = std::string(version()),
          .task = config.task,
          .attempt = config.attempt,
          .workers = config.workers,
          .peer = {.host_name = host_name(),
                   .task = config.task,
                   .listener = listener,
                   .cores = config.cores,
                   .machine = config.machine,
                   .wish = config.wish},
          .pid = ::getpid(),
          .process = random_id(),
          .can_shrink = config.can_shrink,
          .min_workers = config.min_workers,
          .task_name = config.task_name,
          .command = config.command,
          .invocation = own_invocation(),
          .failure = config.failure};
}

std::string link_error(std::uint32_t task, const Peer& other, const std::string& why) {
  const char* const settings =
      " (TREERING_INTERFACE or TREERING_ADVERTISE would give it another address, and "
      "TREERING_PORTS another port)";
  return fmt::format("rank {} cannot reach rank {} at {}: {}{}", task, other.task,
                     other.address.text(), why, is_loopback(other.address.host) ? "" : settings);
}

}  // namespace

void refuse_token(const Address& tracker) {
  refuse(
      "the tracker at {} has another token\n  next: unless they share a home folder, give the "
      "tracker and all workers the same TREERING_TOKEN",
      tracker.text());
}

TrackerClient::TrackerClient(JobConfig config, ActivityBoard& board)
    : config_(std::move(config)),
      network_(config_.network ? config_.network : tcp_network(config_.token, config_.port)),
      board_(board),
      membership_(describe_self(config_, network_->listener_id())) {
  dial_tracker();
  network_->start([this](const std::exception& error) {
    channel_.reset();
    update([&] { own_failure_ = describe(error); });
  });
}

TrackerClient::~TrackerClient() { network_->stop(); }

template <class Change>
void TrackerClient::update(Change change) {
  const Lock lock(mutex_);
  change();
  if (failed() || (generation_in_use_ > 0 && membership_.is_over(generation_in_use_))) {
    network_->set_interrupt(true);
  }
  network_->wake();
}

template <class Ready>
bool TrackerClient::sleep_until(Lock& lock, double seconds, Ready ready) {
  const Clock::time_point start = network_->now();
  while (!ready()) {
    const double left = seconds - seconds_since(start);
    if (left <= 0) return false;
    network_->sleep(lock, left);
  }
  return true;
}

template <class Ready>
bool TrackerClient::wait(Lock& lock, double seconds, Ready ready) {
  const Clock::time_point start = network_->now();
  bool in_time = false;
  do {
    lock.unlock();
    check_interrupt();
    lock.lock();
    const double slice = std::min(kInterruptSeconds, seconds - seconds_since(start));
    in_time = sleep_until(lock, slice, [&] { return failed() || ready(); });
  } while (!in_time && seconds_since(start) < seconds);
  if (const auto& failure = own_failure_ ? own_failure_ : membership_.failure()) failure->raise();
  return in_time;
}

void TrackerClient::dial_tracker() {
  Address address = config_.tracker;
  double timeout = std::max(config_.connect_timeout - seconds_since(started_), kMomentSeconds);
  if (tracker_ip_) {
    address.host += "," + *tracker_ip_;  // in case the name server has failed too
    timeout = kRedialSeconds;
  }
  network_->dial_tracker(address, timeout, [this](Dialled tracker) {
    if (tracker.link) return join(std::move(tracker));
    on_no_tracker(tracker);
  });
}

// A job that is under way goes on without its tracker, so only the first contact has a deadline.
void TrackerClient::on_no_tracker(const Dialled& attempt) {
  if (tracker_ip_) return loop_.after(kRedialPause, [this] { dial_tracker(); });
  if (attempt.wrong_token) refuse_token(config_.tracker);
  if (seconds_since(started_) >= config_.connect_timeout) {
    fail("cannot reach the tracker at {} after {:g} s: {}\n  next: {}", config_.tracker.text(),
         config_.connect_timeout, attempt.error,
         environment_variable("TREERING_LAUNCHED")
             ? "give the launcher --ports that the firewall lets through, or a --tracker-host that "
               "this host can reach"
             : "check that it runs, and DMLC_TRACKER_URI and DMLC_TRACKER_PORT; if it is only "
               "late, raise " +
                   std::string(config_.connect_timeout_name));
  }
  // Thousands of workers may be asking for a name that is not there yet.
  const double pause = std::clamp(seconds_since(started_) / 10, kFirstDialPause, kRedialPause);
  loop_.after(pause, [this] { dial_tracker(); });
}

void TrackerClient::join(Dialled tracker) {
  if (!tracker_ip_) {
    own_address_ = network_->listen(
        tracker, [this](std::unique_ptr<Link> link, Caller by) { add_link(by, std::move(link)); });
  }
  tracker_ip_ = tracker.remote_host;
  unanswered_ = 0;
  const auto on_message = [this](const Bytes& bytes) {
    const auto incoming = decode<TrackerMessage>(bytes);
    bool first = false;
    update([&] {
      first = !membership_.welcomed();
      membership_.hear(incoming, last_heard_ = network_->now());
      archive_.hear(incoming);
      tracker_lost_.reset();
    });
    unanswered_ = 0;
    const auto* const welcome = std::get_if<message::Welcome>(&incoming);
    if (welcome == nullptr) return;
    channel_->limit_silence(welcome->timeouts.silence);
    const double pace = std::min(1.0, welcome->timeouts.silence / 5);
    if (first) loop_.every(pace, [this, pace] { beat(pace); });
  };
  const auto on_end = [this](const std::string& why) { on_tracker_lost(why); };
  channel_ = std::make_unique<Channel>(loop_, std::move(tracker.link),
                                       Channel::Handlers{on_message, on_end});
  const Lock lock(mutex_);
  channel_->send(encode<WorkerMessage>(membership_.greeting(own_address_, network_->now())));
}

void TrackerClient::on_tracker_lost(const std::string& why) {
  bool over = false;
  update([&] {
    if (!tracker_lost_) last_heard_ = network_->now();
    tracker_lost_ = why;
    over = failed() || membership_.done();
  });
  if (!over) loop_.after(kRedialPause, [this] { dial_tracker(); });
}

// Time is counted in beats, so that a stall of our own is not held against the tracker.
void TrackerClient::beat(double pace) {
  if (!channel_) return;
  channel_->send(encode<WorkerMessage>(board_.heartbeat()));
  Lock lock(mutex_);
  const message::Welcome welcome = membership_.welcome();
  if (!welcome.in_task_0 || config_.hosted || tracker_lost_) return;
  lock.unlock();
  unanswered_ += pace;
  if (unanswered_ <= welcome.timeouts.silence) return;
  // Nobody else could evict that worker.
  channel_.reset();
  on_tracker_lost(
      fmt::format("task 0, which hosts it, sent nothing for {:g} s", welcome.timeouts.silence));
  update([&] {
    if (membership_.is_finished()) return;
    membership_.hear(message::GenerationOver{membership_.assignment().generation}, network_->now());
  });
}

void TrackerClient::add_link(const Caller& caller, std::unique_ptr<Link> link) {
  update([&] {
    // A peer may hear of a generation before we do.
    if (caller.generation < generation_in_use_) return;
    if (links_.size() > kMostGenerationsAhead) links_.erase(std::prev(links_.end()));
    links_[{caller.generation, caller.tracker}][caller.rank] = std::move(link);
  });
}

void TrackerClient::dial_peer(const message::Assignment& assignment, std::uint32_t peer,
                              double timeout) {
  const Caller caller{assignment.tracker, assignment.generation, assignment.rank};
  const Peer& other = assignment.peers[peer];
  const std::uint32_t task = assignment.peers[assignment.rank].task;
  const auto on_done = [=, this](Dialled dialled) {
    if (dialled.link)
      return add_link({caller.tracker, caller.generation, peer}, std::move(dialled.link));
    const std::string error = link_error(task, other, dialled.error);
    update([&] {
      if (caller.generation == generation_in_use_) link_errors_[peer] = error;
    });
  };
  loop_.post([=, this] { network_->dial_peer(other, caller, timeout, on_done); });
}

void TrackerClient::post(const WorkerMessage& message) {
  loop_.post([this, bytes = encode(message)] {
    if (channel_) channel_->send(bytes);
  });
}

bool TrackerClient::send(const WorkerMessage& message) {
  const Lock lock(mutex_);
  membership_.tell(message);
  post(message);
  return !tracker_lost_;
}

void TrackerClient::flush() {
  Lock lock(mutex_);
  const std::uint64_t before = flushes_;
  // Twice through the loop, for a write that was queued behind another.
  loop_.post([this] { loop_.post([this] { update([this] { ++flushes_; }); }); });
  sleep_until(lock, kMomentSeconds, [&] { return own_failure_ || flushes_ > before; });
}

message::Assignment TrackerClient::await_assignment(std::uint32_t after,
                                                    const std::string& why_needed) {
  Lock lock(mutex_);
  const Clock::time_point start = network_->now();
  // The tracker limits the wait for a worker that is missing. These limits are for all else.
  while (!wait(lock, kLookSeconds, [&] { return membership_.assignment().generation > after; })) {
    const auto [silence, rejoin] = membership_.welcome().timeouts;
    const double unheard = seconds_since(std::max(start, last_heard_));
    const double patience = membership_.welcomed() ? config_.tracker_patience.value_or(silence)
                                                   : config_.connect_timeout;
    if (unheard > (tracker_lost_ ? patience : silence + rejoin)) {
      const std::string how =
          tracker_lost_.value_or(fmt::format("silent for {:g} s", silence + rejoin));
      lock.unlock();
      if (config_.on_tracker_gone) config_.on_tracker_gone();
      fail("{}, and the tracker at {} is gone: {}\n  next: start the job again", why_needed,
           config_.tracker.text(), how);
    }
    board_.wait.set(seconds_since(start));
    if (seconds_since(start) > config_.stall_timeout + silence + rejoin) {
      fail(
          "{}, and a worker that is alive does not come back to the tracker\n"
          "  next: if it is only slow, raise TREERING_STALL_TIMEOUT",
          why_needed);
    }
  }
  generation_in_use_ = membership_.assignment().generation;
  links_.erase(links_.begin(), links_.lower_bound({generation_in_use_, 0}));
  link_errors_.clear();
  if (!membership_.is_over(generation_in_use_)) network_->set_interrupt(false);
  return membership_.assignment();
}

message::Welcome TrackerClient::welcome() {
  const Lock lock(mutex_);
  return membership_.welcome();
}

void TrackerClient::with_archive(const std::function<void(JobArchive&)>& use) {
  Lock lock(mutex_);
  while (archive_.is_fetching()) {
    const std::size_t before = archive_.size();
    const auto has_moved_on = [&] { return !archive_.is_fetching() || archive_.size() != before; };
    if (!wait(lock, membership_.welcome().timeouts.silence, has_moved_on)) archive_.end_fetch();
  }
  use(archive_);
}

message::Faults TrackerClient::faults() {
  const Lock lock(mutex_);
  return membership_.faults();
}

LinksByRank& TrackerClient::make_links(Lock& lock, const message::Assignment& assignment,
                                       const std::set<std::size_t>& wanted, bool all_or_none) {
  const double timeout = membership_.welcome().timeouts.silence;
  for (const std::size_t peer : wanted) {
    if (peer < assignment.rank) dial_peer(assignment, static_cast<std::uint32_t>(peer), timeout);
  }
  const GenerationId key{assignment.generation, assignment.tracker};
  const auto is_settled = [&](std::size_t peer) {
    const auto rank = static_cast<std::uint32_t>(peer);
    return links_[key].contains(rank) || link_errors_.contains(rank);
  };
  // The dialler knows more about a failure, so it gets to report first.
  wait(lock, 2 * timeout, [&] {
    return std::ranges::all_of(wanted, is_settled) || membership_.is_over(assignment.generation) ||
           (all_or_none && !link_errors_.empty());
  });
  return links_[key];
}

TrackerClient::Links TrackerClient::try_links(const message::Assignment& assignment,
                                              const std::set<std::size_t>& wanted) {
  Lock lock(mutex_);
  return {std::exchange(make_links(lock, assignment, wanted, false), {}), link_errors_};
}

Mesh TrackerClient::link_up(const message::Assignment& assignment, bool spin) {
  const std::set<std::size_t> wanted = Group::neighbours(assignment.rank, assignment.peers);
  Lock lock(mutex_);
  // After a failure the other links stay open, so that their ends do not report it first.
  auto& links = make_links(lock, assignment, wanted, true);
  if (!link_errors_.empty()) throw GroupBroken(link_errors_.begin()->second);
  for (const std::size_t peer : wanted) {
    if (links.contains(static_cast<std::uint32_t>(peer))) continue;
    fail<GroupBroken>("rank {} got no link to rank {} on {}",
                      assignment.peers[assignment.rank].task, assignment.peers[peer].task,
                      assignment.peers[peer].host_name);
  }
  const double timeout = membership_.welcome().timeouts.silence;
  for (const auto& [peer, link] : links) link->limit_silence(timeout, Link::Reader::kMayBeBusy);
  return {assignment.rank, assignment.peers, std::exchange(links, {}),
          WaitPolicy{network_.get(), config_.stall_timeout, spin, &board_.wait}};
}

void TrackerClient::finish(std::uint32_t generation) {
  send(message::Finished{generation});
  Lock lock(mutex_);
  const auto settled = [&] { return membership_.done() || membership_.is_over(generation); };
  // The results are written, so a tracker that is gone or silent is no reason to fail.
  wait(lock, membership_.welcome().timeouts.rejoin, [&] { return settled() || tracker_lost_; });
  if (tracker_lost_) wait(lock, kMomentSeconds - seconds_since(last_heard_), settled);
  if (!membership_.done() && settled()) fail<GroupBroken>("a worker was lost at the end");
}

void TrackerClient::await_verdict() {
  Lock lock(mutex_);
  wait(lock, kMomentSeconds, [&] { return tracker_lost_.has_value(); });
}

bool TrackerClient::fail_job(const Failure& failure) {
  Lock lock(mutex_);
  // A worker that fails at once is still connecting, and its peers would wait for it.
  sleep_until(lock, kMomentSeconds, [&] { return failed() || membership_.welcomed(); });
  if (!membership_.welcomed()) return false;
  post(message::Failed{failure});
  sleep_until(lock, kVerdictSeconds, [&] { return failed() || tracker_lost_; });
  return membership_.job_failed() && membership_.welcome().shows_errors;
}

}  // namespace treering
