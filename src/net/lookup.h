#pragma once

#include <future>
#include <string>
#include <vector>

#include "net/interfaces.h"

namespace treering {

// Whether `text` is an address, or could be a name.
bool is_host(const std::string& text);

// Resolves a host's addresses. The system's resolver cannot be interrupted, and Asio would wait for
// it when its loop is destroyed. So each name is resolved on a detached thread.
class Lookup {
 public:
  struct Result {
    std::vector<Ip> ips;
    std::string error;  // set if there are no addresses
  };

  explicit Lookup(const std::string& host);

  bool is_done() const;
  // If the lookup has not finished, the result's error says so.
  Result result() const;
  // Ctrl-C ends the wait.
  Result wait(double seconds) const;

 private:
  std::string host_;
  std::shared_future<Result> result_;
};

}  // namespace treering
