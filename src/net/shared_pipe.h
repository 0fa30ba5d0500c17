#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "io/file.h"

namespace treering {

// One end of a pipe between two processes: a ring of bytes for each direction, in memory that both
// map. It never blocks and makes no system call. An end that wants to sleep says so, and the other
// then learns that it must wake it.
class SharedPipe {
 public:
  // Both rings fit a core's second cache.
  static constexpr std::size_t kCapacity = 256U << 10;

  // A file in /dev/shm that has no name, so that nothing is left however the processes end. Throws
  // an Error if there is no room.
  static Descriptor make_memory();

  SharedPipe(const Descriptor& memory, bool first_end);

  // Returns the bytes that there was room for.
  std::size_t write(std::span<const std::byte> bytes);
  bool has_room() const;

  // All that has arrived. It stays in place until it is consumed.
  std::span<const std::byte> arrived() const;
  void consume(std::size_t bytes);

  // Call it before the last look at `has_room` and `arrived`.
  void set_asleep(bool asleep) { own_->asleep = asleep; }
  // After a write or a `consume`. True once for each sleep.
  bool must_wake_other() { return other_->asleep && other_->asleep.exchange(false); }

  // The processor on which the other end last wrote, or -1.
  int other_cpu() const { return other_->cpu_plus_one - 1; }

 private:
  // Processors fetch cache lines in pairs.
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
  // Private copies, which keep the shared lines from going to and fro.
  std::uint64_t written_ = 0;
  std::uint64_t writable_until_ = kCapacity;
  std::uint64_t consumed_ = 0;
  std::uint64_t told_consumed_ = 0;
};

}  // namespace treering
