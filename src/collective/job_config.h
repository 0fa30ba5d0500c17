#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "net/messages.h"
#include "net/share_memory.h"
#include "net/token.h"

namespace treering {

class Network;

// How a worker joins its job. `find_job` makes one from the environment.
struct JobConfig {
  Address tracker;
  Token token;
  std::uint32_t task = 0;
  std::uint32_t attempt = 0;
  std::uint32_t workers = 0;  // 0 if unknown
  double connect_timeout = JobTimeouts{}.silence;
  const char* connect_timeout_name = "TREERING_TIMEOUT";  // the variable that would raise it
  double stall_timeout = 3600;
  std::uint64_t log_limit = std::uint64_t{1} << 30;  // bytes of results kept for replay
  bool can_shrink = false;                           // see message::Join
  std::uint32_t min_workers = 0;
  std::string task_name;
  std::vector<Setting> command = {{"program", "a script or another program"}};  // see message::Join
  std::optional<Failure> failure;                                               // see message::Join
  std::uint16_t port = 0;  // for its peers' links; 0 for any
  std::uint64_t machine = own_machine();
  LinkWish wish = own_link_wish();
  CoreLimits cores = own_core_limits();
  std::shared_ptr<Network> network;  // null for the real one

  // Seconds to wait for a lost tracker when one is needed, if not the job's timeout.
  std::optional<double> tracker_patience;
  std::function<void()> on_tracker_gone;  // runs when that wait has ended in vain
  std::shared_ptr<void> hosted;           // the tracker, if it runs in this process
};

}  // namespace treering
