#pragma once

#include <memory>

#include "cluster/old_tracker.h"

namespace treering {

// An OldTracker in a process of its own. Rabit's tracker hangs or crashes if a client dies in the
// middle of a call, so this process finishes a call even if its worker is killed, and then exits.
//
// Copies share the process, and any thread may call them.
class OldTrackerProxy {
 public:
  // Takes a rank, as `OldTracker::take_rank` does.
  OldTrackerProxy(const Address& address, Descriptor connection, const std::string& task_id,
                  const JobTimeouts& timeouts);

  std::uint32_t rank() const { return rank_; }
  std::uint32_t workers() const { return workers_; }

  void publish(std::uint16_t port) const;
  std::optional<Address> look_up() const;
  void print(const std::string& text) const;
  void shut_down() const;

 private:
  class Helper;

  std::shared_ptr<Helper> helper_;
  std::uint32_t rank_ = 0;
  std::uint32_t workers_ = 0;
};

}  // namespace treering
