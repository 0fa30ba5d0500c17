#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "collective/activity_board.h"
#include "collective/job_archive.h"
#include "collective/job_config.h"
#include "collective/membership.h"
#include "net/channel.h"
#include "net/mesh.h"
#include "net/network.h"

namespace treering {

[[noreturn]] void refuse_token(const Address& tracker);

// A worker's side of the tracker's protocol. Its own thread sends heartbeats, takes links from
// peers and dials a lost tracker again, so a worker that is busy for hours is still alive.
class TrackerClient {
 public:
  // `board` must outlive it.
  TrackerClient(JobConfig config, ActivityBoard& board);
  ~TrackerClient();

  // False if the tracker is gone.
  bool send(const WorkerMessage& message);
  // Returns when what was sent has reached the socket, so that it outlives this process.
  void flush();

  // Waits for a generation later than `after`. Throws if the job has failed.
  message::Assignment await_assignment(std::uint32_t after, const std::string& why_needed);
  message::Welcome welcome();
  message::Faults faults();
  // For rank 0. Waits until the archive has been fetched, and calls `use` under a lock.
  void with_archive(const std::function<void(JobArchive&)>& use);
  // Its interrupt is set while the current generation is over.
  Network& network() { return *network_; }

  // Links up with this rank's neighbours. Throws GroupBroken if that fails.
  Mesh link_up(const message::Assignment& assignment, bool spin);

  // Holds the wanted links that could be made, and why this rank could not dial the others.
  struct Links {
    LinksByRank made;
    std::map<std::uint32_t, std::string> errors;
  };
  Links try_links(const message::Assignment& assignment, const std::set<std::size_t>& wanted);

  // Reports that this worker is done, and waits for the rest. Throws GroupBroken if one is lost.
  void finish(std::uint32_t generation);

  // Throws the job's failure, if the tracker announces one within a moment.
  void await_verdict();

  // Ends the job. Returns whether the tracker shows the user the cause in our stead.
  bool fail_job(const Failure& failure);

 private:
  using Lock = std::unique_lock<std::mutex>;
  using GenerationId = std::pair<std::uint32_t, std::uint64_t>;  // the generation, and its tracker

  // On the thread of the network's loop.
  void dial_tracker();
  void on_no_tracker(const Dialled& attempt);
  void join(Dialled tracker);
  void on_tracker_lost(const std::string& why);
  void beat(double pace);
  void add_link(const Caller& caller, std::unique_ptr<Link> link);
  template <class Change>
  void update(Change change);

  // On any thread, with the mutex held.
  void post(const WorkerMessage& message);

  // On the caller's thread.
  template <class Ready>
  bool sleep_until(Lock& lock, double seconds, Ready ready);
  // The same, but it throws on an interrupt, and if the job has failed.
  template <class Ready>
  bool wait(Lock& lock, double seconds, Ready ready);
  void dial_peer(const message::Assignment& assignment, std::uint32_t peer, double timeout);
  // Waits until each link is made or has failed, or with `all_or_none` until one has failed.
  LinksByRank& make_links(Lock& lock, const message::Assignment& assignment,
                          const std::set<std::size_t>& wanted, bool all_or_none);
  bool failed() const { return own_failure_ || membership_.failure(); }
  double seconds_since(Clock::time_point start) const {
    return seconds_between(start, network_->now());
  }

  const JobConfig config_;
  const std::shared_ptr<Network> network_;
  EventLoop& loop_ = network_->loop();
  const Clock::time_point started_ = network_->now();
  ActivityBoard& board_;

  std::mutex mutex_;  // guards the members of this paragraph
  Membership membership_;
  JobArchive archive_{[this](const WorkerMessage& message) { post(message); }};
  Clock::time_point last_heard_ = started_;
  std::optional<std::string> tracker_lost_;
  std::uint32_t generation_in_use_ = 0;
  std::map<GenerationId, LinksByRank> links_;
  std::map<std::uint32_t, std::string> link_errors_;  // of this generation, by rank
  std::optional<Failure> own_failure_;
  std::uint64_t flushes_ = 0;

  // These are for the loop's thread.
  Address own_address_;
  std::optional<std::string> tracker_ip_;  // the address at which the tracker last answered
  std::unique_ptr<Channel> channel_;
  double unanswered_ = 0;  // seconds of heartbeats
};

}  // namespace treering
