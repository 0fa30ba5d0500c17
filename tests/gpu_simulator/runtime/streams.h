#pragma once

// Queues of work. Nothing runs until something waits, so a missing wait leaves stale data.

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "gpu_simulator/base/chance.h"
#include "gpu_simulator/base/fault.h"

namespace gpu_simulator {

struct Stream;

// The point in a stream after its first `count` pieces of work.
struct Mark {
  std::shared_ptr<Stream> stream;
  std::uint64_t count = 0;

  bool reached() const;
};

// Returns false if it waits for something outside, and is then called again.
using Work = std::function<bool()>;

struct Stream : std::enable_shared_from_this<Stream> {
  enum class Kind : std::uint8_t { kDefault, kBlocking, kNonBlocking };
  struct Entry {
    Work work;
    std::vector<Mark> after;
  };

  int device = 0;
  Kind kind = Kind::kDefault;
  bool destroyed = false;
  std::deque<Entry> queue;
  std::uint64_t finished = 0;
  std::uint64_t known_finished = 0;  // by the host

  Mark end() { return {shared_from_this(), finished + queue.size()}; }
};

class Streams {
 public:
  using OnFault = std::function<void(int device, const Fault&)>;

  Streams(Chance& chance, OnFault on_fault) : chance_(chance), on_fault_(std::move(on_fault)) {}
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;
  ~Streams();

  Stream& create(int device, Stream::Kind kind);
  Stream* find(const void* handle) const;
  std::vector<Mark> ends(int device) const;

  void enqueue(Stream& stream, Work work, std::vector<Mark> after = {});
  void drop_work(int device);

  // In a seeded order, runs one piece of work from each stream of `awaited` and from a seeded few
  // of the others, on all devices. Returns false if no stream at all can go on.
  bool advance(const std::vector<Mark>& awaited);

  // The pieces of work that all streams have finished.
  std::uint64_t steps() const { return steps_; }

 private:
  bool step(Stream& stream);

  Chance& chance_;
  OnFault on_fault_;
  std::uint64_t steps_ = 0;
  std::vector<std::shared_ptr<Stream>> streams_;
};

}  // namespace gpu_simulator
