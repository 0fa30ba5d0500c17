#pragma once

// A link is a stream of bytes in both directions between two processes. There are three kinds:
// records that are encrypted or checksummed (record_link.h) over a TCP socket (socket_link.h),
// shared memory (shared_pipe.h), and the same records over the simulated network of the tests.

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/error.h"

namespace treering {

// The link was closed, has timed out, or has carried damaged bytes. It is of no further use.
class LinkBroken : public Error {
 public:
  using Error::Error;
};

// No method blocks. One thread at a time may use a link.
class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  // Returns how many bytes have left, which may be none. The next call must begin with the bytes
  // that were not counted, since the link may have begun to send them.
  virtual std::size_t send(std::span<const std::byte> bytes) = 0;

  // Returns how many bytes it got. Over TCP, that is all that `bytes` holds or that have arrived.
  virtual std::size_t receive(std::span<std::byte> bytes) = 0;

  // The descriptor to poll, once `send` or `receive` has moved less than it was asked to.
  virtual int descriptor() const = 0;

  // Breaks the link once the other host has been unreachable for `seconds`. A process that is
  // merely busy keeps its links. If the reader may be too busy to read, the kernel would take a
  // full window for a fault, so the caller must then call `check_silence` while it waits.
  enum class Reader : std::uint8_t { kPrompt, kMayBeBusy };
  virtual void limit_silence(double /*seconds*/, Reader /*reader*/) {}
  virtual void check_silence() const {}

  // The processor on which a peer on this machine last sent, or -1.
  virtual int peer_cpu() const { return -1; }

  // The rest is for shared memory, whose descriptor carries no data: it becomes readable to wake a
  // sleeping end, and when the other process dies.
  virtual bool shares_memory() const { return false; }

  // Zero-copy receive: the bytes stay in place until they are consumed.
  virtual std::span<const std::byte> arrived() const { return {}; }
  virtual void consume(std::size_t /*bytes*/) {}
  virtual bool has_room() const { return false; }

  // Set this before the last check of `has_room` and `arrived`, or a wake-up may be lost.
  virtual void set_asleep(bool /*asleep*/) {}
  // Reads the descriptor. Throws LinkBroken if the other end is closed.
  virtual void take_wake_ups() {}
};

}  // namespace treering
