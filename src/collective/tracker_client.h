#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "collective/job_config.h"
#include "net/channel.h"
#include "net/connect.h"
#include "net/mesh.h"

namespace treering {

// A worker's side of the tracker's protocol. Its own thread sends heartbeats and takes links from
// peers, so a worker that is busy for hours is still alive.
class TrackerClient {
 public:
  explicit TrackerClient(JobConfig config);
  TrackerClient(const TrackerClient&) = delete;
  TrackerClient& operator=(const TrackerClient&) = delete;
  ~TrackerClient();

  // False if the tracker is gone.
  bool send(const WorkerMessage& message);

  // Waits for a generation later than `after`. Throws if the job has failed.
  message::Assignment await_assignment(std::uint32_t after, const std::string& why_needed);

  // Links up with this rank's neighbours. Throws GroupBroken if that fails.
  Mesh link_up(const message::Assignment& assignment, bool spin);

  // Says that this worker is through, and waits for the rest. Throws GroupBroken if one is lost.
  void finish(std::uint32_t generation);

  // Ends the job. Returns whether the tracker shows the user the cause in our stead.
  bool fail_job(const Failure& failure);

 private:
  using Lock = std::unique_lock<std::mutex>;

  // On the reactor's thread.
  void dial_tracker(Clock::time_point deadline);
  void join(Dialled tracker);
  void receive(const TrackerMessage& incoming);
  void add_link(std::uint32_t generation, std::uint32_t rank, Descriptor socket);
  void dial_peer(const message::Assignment& assignment, std::uint32_t peer, double timeout);
  template <class Change>
  void update(Change change);

  // On the caller's thread.
  template <class Ready>
  bool wait(Lock& lock, double seconds, Ready ready);

  const JobConfig config_;
  Descriptor interrupt_;  // readable while the current generation is over

  std::mutex mutex_;  // guards the members up to the reactor
  std::condition_variable changed_;
  message::Welcome welcome_;
  message::Assignment assignment_;
  std::uint64_t messages_heard_ = 0;
  std::uint32_t generation_in_use_ = 0;
  std::uint32_t generation_over_ = 0;
  std::map<std::uint32_t, std::map<std::uint32_t, Descriptor>> links_;  // by generation and rank
  std::map<std::uint32_t, std::string> link_errors_;                    // by generation
  std::optional<Failure> failure_;
  bool job_failed_ = false;  // `failure_` is the tracker's verdict on the whole job
  std::optional<std::string> tracker_lost_;
  bool done_ = false;

  Reactor reactor_;
  std::unique_ptr<Channel> channel_;
  std::thread thread_;
};

}  // namespace treering
