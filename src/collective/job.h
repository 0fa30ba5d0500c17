#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "collective/seat.h"
#include "collective/session.h"

namespace treering {

// An allreduce whose values are in the memory of GPUs, as the log of calls sees it. Its result can
// stay there too, and crosses the bus only if a restarted worker needs it.
class GpuCall {
 public:
  // For the log: the bytes, or else a function that fetches them from a copy on the GPU.
  struct Result {
    Bytes bytes;
    std::function<Bytes()> fetch;
  };

  virtual ~GpuCall() = default;

  // Collective. Leaves the result in the buffers. Unless `log_limit` is 0, it also returns the
  // result, and a break leaves the buffers as they were, for another try.
  virtual Result run(Group& group, std::uint64_t log_limit) = 0;

  // Puts a result from the log into the buffers.
  virtual void replay(std::span<const std::byte> result) = 0;
};

// What training and reading need of a Communicator. It is virtual, since the two may be in
// different shared libraries.
class Job {
 public:
  virtual ~Job() = default;

  virtual Session& session() = 0;

  // Under --min-workers, any call may change it.
  virtual Seat seat() const = 0;

  // Runs many collectives as one entry in the log. `work` must return the same bytes on every rank.
  // It is run again after a break, and not at all if the result is in the log. Inside it, the
  // Communicator's own collectives are errors. Any other exception ends the job, and is passed on.
  virtual Bytes call(Call what, const std::function<Bytes(Group&)>& work) = 0;

  // As the Communicator's allreduce, but from an input that stays as it is, unless it is `data`.
  virtual void allreduce(const std::byte* input, std::span<std::byte> data, const Reducer& reducer,
                         const std::function<void()>& prepare) = 0;

  // This is one entry in the log too. It matches an allreduce of that many bytes on the host.
  virtual void allreduce_on_gpus(std::size_t bytes, const Reducer& reducer, GpuCall& call) = 0;

  // A line that the job shows once, however often restarts make rank 0 give it. Every start of the
  // program must give the same lines between the same calls. Lines from inside `work` count with
  // those after it, so a start that gets the result from the log may give them then. They are not
  // given again when `work` is. A training names the model's `round` that the line is about, so
  // that a start which goes on from a later model may leave out the earlier lines.
  virtual void print_once(const std::string& line, std::uint64_t round) = 0;

  // Throws inside `work`, as a collective would.
  virtual void check_outside_work() const = 0;

  // Ends the job, unless it has ended. Returns the cause, if the tracker has shown it to the user.
  virtual std::optional<std::string> end(const Failure& failure) = 0;

  // Closes the connections, as the Communicator's end would. Later calls are errors.
  virtual void leave() = 0;
  virtual bool has_left() const = 0;

  // Converts the fatal exception to a message and an exit status. It returns nothing if only this
  // worker is at fault.
  using Describe = std::function<std::optional<Failure>(const std::exception&)>;
  virtual void describe_with(Describe describe) = 0;
};

}  // namespace treering
