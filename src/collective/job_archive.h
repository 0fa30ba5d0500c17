#pragma once

// What a job keeps at its tracker, so that it outlives all of the workers: lists of entries, by
// topic. The tracker holds them as one string of bytes, which only grows.
//
// Only rank 0 reads and writes the archive. It holds a copy, which it fetches when it gets that
// rank, and from which it refills a restarted tracker. Entries are sent in pieces, of which only a
// few are in flight, so a slow tracker holds up neither the caller nor the heartbeats.

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/range.h"
#include "base/serial.h"
#include "net/messages.h"

namespace treering {

// A worker's side of the archive. It does no I/O, and never waits.
class JobArchive {
 public:
  explicit JobArchive(std::function<void(const WorkerMessage&)> send) : send_(std::move(send)) {}

  // Takes every message from the tracker.
  void hear(const TrackerMessage& incoming);

  bool is_fetching() const { return role_ == Role::kFetching; }
  std::size_t size() const { return bytes_.size(); }
  // Goes on with the entries that have arrived. Any others are lost.
  void end_fetch();

  std::size_t count(const std::string& topic) const;
  Bytes entry(const std::string& topic, std::size_t index) const;

  // Returns false, and adds nothing, if the archive would then have more than `limit` bytes. A
  // worker that has just lost rank 0 adds nothing either, since its successor will.
  bool add(const std::string& topic, const Bytes& entry, std::size_t limit = kMaxArchiveBytes);

 private:
  enum class Role : std::uint8_t { kNone, kFetching, kWriting };

  void on(const message::Assignment& assignment);
  void on(const message::Welcome& welcome);
  void on(const message::ArchivePiece& piece);
  void send_pieces();
  Bytes bytes_in(Range range) const;

  std::function<void(const WorkerMessage&)> send_;
  Role role_ = Role::kNone;
  std::uint32_t generation_ = 0;
  std::deque<std::byte> bytes_;
  std::map<std::string, std::vector<Range>> entries_;  // their places in `bytes_`
  std::size_t sent_ = 0;
  std::size_t confirmed_ = 0;  // the tracker is known to hold this many bytes
};

}  // namespace treering
