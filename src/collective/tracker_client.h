#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>

#include "collective/activity_board.h"
#include "collective/job_config.h"
#include "collective/membership.h"
#include "net/channel.h"
#include "net/connect.h"
#include "net/link_address.h"
#include "net/mesh.h"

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
  // A descriptor that is readable while the current generation is over.
  int interrupt() const { return interrupt_.get(); }

  // Links up with this rank's neighbours. Throws GroupBroken if that fails.
  Mesh link_up(const message::Assignment& assignment, bool spin);

  // Holds the wanted links that could be made, and why this rank could not dial the others.
  struct Links {
    std::map<std::uint32_t, Descriptor> made;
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
  using LinkKey = std::pair<std::uint32_t, std::uint64_t>;  // the generation, and its tracker

  // On the reactor's thread.
  void dial_tracker();
  void on_no_tracker(const Dialled& attempt);
  void join(Dialled tracker);
  void on_tracker_lost(const std::string& why);
  void beat(double pace);
  void add_link(const Caller& caller, Descriptor socket);
  template <class Change>
  void update(Change change);

  // On the caller's thread.
  template <class Ready>
  bool wait(Lock& lock, double seconds, Ready ready);
  void dial_peer(const message::Assignment& assignment, std::uint32_t peer, double timeout);
  // Waits until each link is made or has failed, or with `all_or_none` until one has failed.
  std::map<std::uint32_t, Descriptor>& make_links(Lock& lock, const message::Assignment& assignment,
                                                  const std::set<std::size_t>& wanted,
                                                  bool all_or_none);
  bool failed() const { return own_failure_ || membership_.failure(); }

  const JobConfig config_;
  const Clock::time_point started_ = Clock::now();
  LinkAddress link_address_{config_.port};  // for the reactor's thread
  Descriptor interrupt_;
  ActivityBoard& board_;

  std::mutex mutex_;  // guards the members up to the reactor
  std::condition_variable changed_;
  Membership membership_;
  Clock::time_point last_heard_ = started_;
  std::optional<std::string> tracker_lost_;
  std::uint32_t generation_in_use_ = 0;
  std::map<LinkKey, std::map<std::uint32_t, Descriptor>> links_;  // then by rank
  std::map<std::uint32_t, std::string> link_errors_;              // of this generation, by rank
  std::optional<Failure> own_failure_;
  std::uint64_t flushes_ = 0;

  Reactor reactor_;
  std::optional<std::string> tracker_ip_;  // the address at which the tracker last answered
  std::unique_ptr<Channel> channel_;
  double unanswered_ = 0;  // seconds of heartbeats
  std::thread thread_;
};

}  // namespace treering
