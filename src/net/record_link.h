#pragma once

// Links that cut their bytes into records, and check each record before they deliver any of it.

#include <array>
#include <memory>

#include "base/buffer.h"
#include "net/link.h"

namespace treering {

inline constexpr const char* kDamagedOnTheWay = "bytes were damaged on the way";

enum class Side : std::uint8_t { kDialler, kListener };

// A secret that both ends of one connection have derived from the job's token.
using LinkKey = std::array<unsigned char, 32>;

class RecordLink : public Link {
 public:
  explicit RecordLink(std::unique_ptr<Link> wire) : wire_(std::move(wire)) {}

  // Goes on with the link's own handshake, and returns true once that is complete. Until then, call
  // it whenever the descriptor is readable.
  virtual bool establish() { return true; }

  std::size_t send(std::span<const std::byte> bytes) final;
  std::size_t receive(std::span<std::byte> bytes) final;

  int descriptor() const final { return wire_->descriptor(); }
  void limit_silence(double seconds, Reader reader) final { wire_->limit_silence(seconds, reader); }
  void check_silence() const final { wire_->check_silence(); }
  int peer_cpu() const final { return wire_->peer_cpu(); }

 protected:
  static constexpr std::size_t kBatchBytes = 64U << 10;  // the most for one system call

  void queue(std::span<const std::byte> sealed);
  // Returns true if nothing is left in the queue.
  bool flush();

  // Returns 0 also if the wire has broken, which `require_wire` then reports.
  std::size_t read_wire(std::span<std::byte> bytes) noexcept;
  void require_wire() const;

  [[noreturn]] void report_damage();

 private:
  // Makes records of a start of `bytes`, and queues them. Returns the length of that start.
  virtual std::size_t seal(std::span<const std::byte> bytes) = 0;

  // Copies checked bytes to `bytes`, and returns how many. It returns 0 only if the wire is empty.
  virtual std::size_t open(std::span<std::byte> bytes) = 0;

  std::unique_ptr<Link> wire_;
  Buffer<std::byte> queued_;
  std::size_t flushed_ = 0;  // bytes at the front of `queued_`
  std::size_t sealed_ = 0;   // the caller's bytes in `queued_`
  std::exception_ptr wire_error_;
};

// TLS 1.3, with `key` as the pre-shared key.
std::unique_ptr<RecordLink> tls_link(std::unique_ptr<Link> wire, const LinkKey& key, Side side);

// Plain text with a checksum, which finds accidental damage but stops no attacker.
std::unique_ptr<RecordLink> checked_link(std::unique_ptr<Link> wire, const LinkKey& key, Side side);

}  // namespace treering
