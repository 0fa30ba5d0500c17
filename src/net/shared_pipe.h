#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "net/socket_link.h"

namespace treering {

// A link between two processes of one machine: a ring buffer for each direction, in memory that
// both map. It makes no system call while both ends are awake. An end sets a flag before it sleeps,
// which tells the other end to wake it through a Unix socket.
class SharedPipe final : public Link {
 public:
  // Both rings fit in a core's L2 cache.
  static constexpr std::size_t kCapacity = 256U << 10;

  // Creates an unnamed file in /dev/shm, so nothing is left behind however the processes end.
  // Throws an Error if there is no room.
  static Descriptor make_memory();

  SharedPipe(const Descriptor& memory, Descriptor socket, bool first_end);

  std::size_t send(std::span<const std::byte> bytes) override;
  std::size_t receive(std::span<std::byte> bytes) override;
  int descriptor() const override { return socket_.descriptor(); }
  int peer_cpu() const override { return other_->cpu_plus_one - 1; }

  bool shares_memory() const override { return true; }
  std::span<const std::byte> arrived() const override;
  void consume(std::size_t bytes) override;
  bool has_room() const override;
  void set_asleep(bool asleep) override { own_->asleep = asleep; }
  void take_wake_ups() override;

 private:
  // The alignment prevents false sharing on processors that prefetch cache lines in pairs.
  struct End {
    alignas(128) std::atomic<std::uint64_t> written;
    alignas(128) std::atomic<std::uint64_t> consumed;
    alignas(128) std::atomic<bool> asleep;
    std::atomic<int> cpu_plus_one;
  };
  struct Unmap {
    void operator()(std::byte* start) const;
  };

  void wake_other();

  SocketLink socket_;
  std::unique_ptr<std::byte, Unmap> mapping_;
  End* own_ = nullptr;
  End* other_ = nullptr;
  std::byte* out_ = nullptr;
  const std::byte* in_ = nullptr;
  // These private copies keep the shared cache lines from bouncing between cores.
  std::uint64_t written_ = 0;
  std::uint64_t writable_until_ = kCapacity;
  std::uint64_t consumed_ = 0;
  std::uint64_t told_consumed_ = 0;
};

}  // namespace treering
