#pragma once

// A client of Rabit's tracker, as in the stock dmlc-submit and XGBoost 1.7. That tracker has no
// tokens or fault detection, and waits for ever unless every rank reports its shutdown.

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

  // Asks for a rank on a connection from `contact`, and waits up to `patience` seconds for all
  // workers to ask. A replacement with the same `task_id` gets the same rank.
  std::uint32_t take_rank(Descriptor connection, const std::string& task_id, double patience);
  std::uint32_t workers() const { return workers_; }

  // Rabit's tracker gives a rank the address of any neighbour that still waits for a link. So rank
  // 0 publishes our tracker's port by waiting there for rank 1, and others look it up as rank 1.
  void publish(std::uint16_t port) const;
  std::optional<Address> look_up() const;

  void print(const std::string& text) const;

  // Reports the shutdown of all ranks, dead ones too. It is no error if the tracker has ended.
  void shut_down() const;

 private:
  Address address_;
  double timeout_;
  std::uint32_t workers_ = 0;
};

}  // namespace treering
