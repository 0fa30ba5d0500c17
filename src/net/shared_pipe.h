#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "io/file.h"

namespace treering {

// One end of a pipe between two processes: a ring buffer for each direction, in memory that both
// map. It never blocks and makes no system call. An end sets a flag before it sleeps, which tells
// the other end to wake it.
class SharedPipe {
 public:
  // Both rings fit in a core's L2 cache.
  static constexpr std::size_t kCapacity = 256U << 10;

  // Creates an unnamed file in /dev/shm, so nothing is left behind however the processes end.
  // Throws an Error if there is no room.
  static Descriptor make_memory();

  SharedPipe(const Descriptor& memory, bool first_end);

  // Returns the number of bytes that fitted.
  std::size_t write(std::span<const std::byte> bytes);
  bool has_room() const;

  // Returns all bytes that have arrived. They stay in place until they are consumed.
  std::span<const std::byte> arrived() const;
  void consume(std::size_t bytes);

  // Set this before the last check of `has_room` and `arrived`, or a wake-up may be lost.
  void set_asleep(bool asleep) { own_->asleep = asleep; }
  // Call this after `write` or `consume`. It returns true once for each sleep of the other end.
  bool must_wake_other() { return other_->asleep && other_->asleep.exchange(false); }

  // The processor on which the other end last wrote, or -1.
  int other_cpu() const { return other_->cpu_plus_one - 1; }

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
