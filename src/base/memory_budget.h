#pragma once

// How much memory a worker may use, and where it puts what does not fit. Nothing is tallied: each
// large step asks how much room is left, given what the whole process has resident by then. So
// libraries, the caller's arrays and the allocator's waste all count.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace treering {

class MemoryBudget {
 public:
  // All that the host and the cgroups can spare, and the default folder.
  MemoryBudget() = default;

  // The job's workers on this host, including this one.
  struct Neighbours {
    std::size_t count = 1;
    bool have_their_rows = false;  // as when this worker replaces another
  };

  // With a `limit` of 0, the worker gets an equal share of what is spare now.
  MemoryBudget(std::uint64_t limit, std::string folder, Neighbours neighbours);

  // Returns the budget of one of several trainings that run in step in this process.
  MemoryBudget shared_by(std::size_t trainings) const;

  // The limit that the user gave, if any.
  std::optional<std::uint64_t> limit() const { return limit_; }

  // Returns as much of `wanted` as the process may still take.
  std::uint64_t room_for(std::uint64_t wanted) const;
  bool has_room_for(std::uint64_t wanted) const { return room_for(wanted) == wanted; }

  // Refuses to train, and names the amount that it takes, unless `needed` more bytes fit in the
  // user's limit. Without one, it refuses only if even `certain` bytes, a lower bound, exceed all
  // memory and swap.
  void require(std::uint64_t needed, std::uint64_t certain, std::uint64_t rows) const;

  bool names_folder() const { return !folder_.empty(); }
  std::string folder() const;

 private:
  std::optional<std::uint64_t> limit_;
  std::optional<std::uint64_t> share_;  // the default limit of a worker that has neighbours
  std::size_t trainings_ = 1;
  std::string folder_;
};

// Whether a folder's files take memory, as on tmpfs.
bool is_in_memory(const std::string& folder);

// Rounds up to the form that memory_limit takes, such as "150M" or "3.2G".
std::string size_of(std::uint64_t bytes);

}  // namespace treering
