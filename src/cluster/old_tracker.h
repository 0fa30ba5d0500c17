#pragma once

// The tracker of Rabit's time, as in the stock dmlc-submit and XGBoost 1.7. It knows nothing of
// tokens or faults, and waits for ever unless it is told that every rank has ended.

#include <cstdint>
#include <optional>
#include <string>

#include "io/file.h"
#include "net/messages.h"

namespace treering {

// Each call is a connection of its own, and throws if the tracker does not answer in time.
class OldTracker {
 public:
  OldTracker(Address address, double timeout) : address_(std::move(address)), timeout_(timeout) {}

  // On a connection from `contact`. Waits up to `patience` for all workers to have asked. A
  // replacement with the same `task_id` gets the same rank.
  std::uint32_t take_rank(Descriptor connection, const std::string& task_id, double patience);
  std::uint32_t workers() const { return workers_; }

  // It tells a rank the address of a neighbour that is still waiting for their link. So rank 0
  // waits for rank 1 for the whole job, at our tracker's port, and anyone may ask as rank 1.
  void publish(std::uint16_t port) const;
  std::optional<Address> look_up() const;

  void print(const std::string& text) const;

  // For all ranks, living or not. A tracker that has ended already is no error.
  void shut_down() const;

 private:
  Address address_;
  double timeout_;
  std::uint32_t workers_ = 0;
};

}  // namespace treering
