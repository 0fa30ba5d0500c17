#include "collective/tracker_client.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>

#include "base/overloaded.h"
#include "collective/group.h"

namespace treering {
namespace {

constexpr double kRedialSeconds = 0.1;
constexpr double kVerdictSeconds = 5;

}  // namespace

TrackerClient::TrackerClient(JobConfig config)
    : config_(std::move(config)), interrupt_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!interrupt_) fail("cannot create an event descriptor: {}", system_message());
  dial_tracker(Clock::now() + to_duration(config_.connect_timeout));
  thread_ = std::thread([this] {
    try {
      reactor_.run();
    } catch (const std::exception& error) {
      channel_.reset();
      update([&] { failure_ = describe(error); });
    }
  });
}

TrackerClient::~TrackerClient() {
  reactor_.stop();
  thread_.join();
}

template <class Change>
void TrackerClient::update(Change change) {
  const Lock lock(mutex_);
  change();
  if (failure_ || (generation_in_use_ > 0 && generation_over_ >= generation_in_use_)) {
    ::eventfd_write(interrupt_.get(), 1);
  }
  changed_.notify_all();
}

template <class Ready>
bool TrackerClient::wait(Lock& lock, double seconds, Ready ready) {
  const bool in_time =
      changed_.wait_for(lock, Seconds(seconds), [&] { return failure_ || ready(); });
  if (failure_) failure_->raise();
  return in_time;
}

void TrackerClient::dial_tracker(Clock::time_point deadline) {
  const auto on_done = [this, deadline](Dialled tracker) {
    if (tracker.socket) return join(std::move(tracker));
    if (tracker.wrong_token) {
      refuse(
          "the tracker at {} has another token\n  next: give the tracker and all workers the "
          "same TREERING_TOKEN",
          config_.tracker.text());
    }
    if (Clock::now() >= deadline) {
      fail(
          "cannot reach the tracker at {} after {:g} s: {}\n  next: check that it runs, and "
          "DMLC_TRACKER_URI and DMLC_TRACKER_PORT",
          config_.tracker.text(), config_.connect_timeout, tracker.error);
    }
    reactor_.after(kRedialSeconds, [this, deadline] { dial_tracker(deadline); });
  };
  dial(reactor_, config_.tracker, config_.token, {}, config_.connect_timeout, on_done);
}

void TrackerClient::join(Dialled tracker) {
  // Peers can most likely reach us by the address that reaches the tracker.
  const Address address = listen(reactor_, {tracker.local_host, 0}, config_.token,
                                 [this](Descriptor socket, Caller caller) {
                                   // Only this thread writes `assignment_`. A peer may hear of a
                                   // generation before we do.
                                   if (assignment_.generation > 0 && caller.job != assignment_.job)
                                     return;
                                   add_link(caller.generation, caller.rank, std::move(socket));
                                 });
  const auto on_message = [this](const Bytes& bytes) { receive(decode<TrackerMessage>(bytes)); };
  const auto on_end = [this](const std::string& why) { update([&] { tracker_lost_ = why; }); };
  channel_ = std::make_unique<Channel>(reactor_, std::move(tracker.socket),
                                       Channel::Handlers{on_message, on_end});
  channel_->send(encode<WorkerMessage>(message::Join{std::string(version()),
                                                     config_.task,
                                                     config_.attempt,
                                                     config_.workers,
                                                     {host_name(), address},
                                                     ::getpid()}));
}

void TrackerClient::receive(const TrackerMessage& incoming) {
  const Overloaded apply{
      [this](const message::Welcome& welcome) {
        welcome_ = welcome;
        reactor_.every(std::min(1.0, welcome.timeouts.silence / 5),
                       [this] { channel_->send(encode<WorkerMessage>(message::Heartbeat{})); });
      },
      [](const message::Heartbeat& /*answer*/) {},
      [this](const message::Assignment& assignment) { assignment_ = assignment; },
      [this](const message::GenerationOver& over) { generation_over_ = over.generation; },
      [this](const message::Done& /*done*/) { done_ = true; },
      [this](const message::Dismissed& dismissed) { failure_ = dismissed.failure; },
      [this](const message::Failed& failed) {
        failure_ = failed.failure;
        job_failed_ = true;
      }};
  update([&] {
    ++messages_heard_;
    std::visit(apply, incoming);
  });
}

void TrackerClient::add_link(std::uint32_t generation, std::uint32_t rank, Descriptor socket) {
  update([&] {
    if (generation >= generation_in_use_) links_[generation][rank] = std::move(socket);
  });
}

void TrackerClient::dial_peer(const message::Assignment& assignment, std::uint32_t peer,
                              double timeout) {
  const Caller caller{assignment.job, assignment.generation, assignment.rank};
  const Address address = assignment.peers[peer].address;
  const auto on_done = [=, this](Dialled link) {
    if (link.socket) return add_link(caller.generation, peer, std::move(link.socket));
    update([&] {
      link_errors_[caller.generation] = fmt::format("rank {} cannot reach rank {} at {}: {}",
                                                    caller.rank, peer, address.text(), link.error);
    });
  };
  reactor_.post([=, this] { dial(reactor_, address, config_.token, caller, timeout, on_done); });
}

bool TrackerClient::send(const WorkerMessage& message) {
  reactor_.post([this, bytes = encode(message)] {
    if (channel_) channel_->send(bytes);
  });
  const Lock lock(mutex_);
  return !tracker_lost_;
}

message::Assignment TrackerClient::await_assignment(std::uint32_t after,
                                                    const std::string& why_needed) {
  Lock lock(mutex_);
  // The tracker limits the wait for a worker that is missing. These are for all else.
  for (const Clock::time_point start = Clock::now(); assignment_.generation <= after;) {
    const double patience = welcome_.timeouts.silence + welcome_.timeouts.rejoin;
    const std::uint64_t heard = messages_heard_;
    if (tracker_lost_ ||
        !wait(lock, patience, [&] { return tracker_lost_ || messages_heard_ > heard; })) {
      if (failure_) failure_->raise();
      fail("{}, and the tracker at {} is gone: {}\n  next: start the job again", why_needed,
           config_.tracker.text(),
           tracker_lost_.value_or(fmt::format("silent for {:g} s", patience)));
    }
    if (seconds_between(start) > config_.stall_timeout + patience) {
      fail(
          "{}, and a worker that is alive does not come back to the tracker\n"
          "  next: if it is only slow, raise TREERING_STALL_TIMEOUT",
          why_needed);
    }
  }
  generation_in_use_ = assignment_.generation;
  links_.erase(links_.begin(), links_.lower_bound(generation_in_use_));
  link_errors_.clear();
  if (eventfd_t ignored = 0; generation_over_ < generation_in_use_) {
    ::eventfd_read(interrupt_.get(), &ignored);
  }
  return assignment_;
}

Mesh TrackerClient::link_up(const message::Assignment& assignment, bool spin) {
  const std::uint32_t generation = assignment.generation;
  const std::set<std::size_t> wanted = Group::neighbours(assignment.rank, assignment.peers.size());
  Lock lock(mutex_);
  const double timeout = welcome_.timeouts.silence;
  for (const std::size_t peer : wanted) {
    if (peer < assignment.rank) dial_peer(assignment, static_cast<std::uint32_t>(peer), timeout);
  }
  auto& links = links_[generation];
  const auto absent = [&] {
    return std::ranges::find_if(wanted, [&](std::size_t peer) {
      return !links.contains(static_cast<std::uint32_t>(peer));
    });
  };
  // The dialler knows more about a failure, so it gets to report first.
  wait(lock, 2 * timeout, [&] {
    return absent() == wanted.end() || generation_over_ >= generation ||
           link_errors_.contains(generation);
  });
  if (link_errors_.contains(generation)) throw GroupBroken(link_errors_[generation]);
  if (absent() != wanted.end()) {
    fail<GroupBroken>("rank {} got no link to rank {}", assignment.rank, *absent());
  }
  for (const auto& [peer, socket] : links) keep_alive(socket, timeout);
  return {assignment.rank, assignment.peers, std::exchange(links, {}),
          WaitPolicy{interrupt_.get(), config_.stall_timeout, spin}};
}

void TrackerClient::finish(std::uint32_t generation) {
  send(message::Finished{generation});
  Lock lock(mutex_);
  // The results are written, so a tracker that is gone or silent is no reason to fail.
  wait(lock, welcome_.timeouts.rejoin,
       [&] { return done_ || tracker_lost_ || generation_over_ >= generation; });
  if (!done_ && generation_over_ >= generation) fail<GroupBroken>("a worker was lost at the end");
}

bool TrackerClient::fail_job(const Failure& failure) {
  send(message::Failed{failure});
  Lock lock(mutex_);
  changed_.wait_for(lock, Seconds(kVerdictSeconds), [&] { return failure_ || tracker_lost_; });
  return job_failed_ && welcome_.shows_errors;
}

}  // namespace treering
