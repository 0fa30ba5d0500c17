#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "collective/history.h"
#include "collective/job.h"
#include "collective/roster.h"
#include "collective/session.h"

namespace treering {

// Makes a program's collectives outlast the loss of workers. A restarted program is handed the last
// checkpoint and the logged results, while the others wait in their next call. Without a fault, a
// call costs one or two copies of its buffer, and no message beyond its own.
class Replay {
 public:
  // Joins the job.
  Replay(Session& session, std::uint64_t log_limit);

  Seat seat() const { return roster_.value().seat(); }
  std::uint64_t version() const { return history_.value().own_version(); }

  // `collective` takes `data` to the buffer that it is given, which may be `data` itself, and must
  // leave the same bytes on every rank. `prepare`, if any, fills `data` first, unless the result is
  // in the log.
  using Collective = std::function<void(Group&, std::span<std::byte>)>;
  void call(const FrameHeader& header, std::span<std::byte> data,
            const std::function<void()>& prepare, const Collective& collective);

  void allreduce(const std::byte* input, std::span<std::byte> data, const Reducer& reducer,
                 const std::function<void()>& prepare);

  void allreduce_on_gpus(std::size_t bytes, const Reducer& reducer, GpuCall& call);

  // See Job::call and Job::print_once.
  Bytes call(Call what, const std::function<Bytes(Group&)>& work);
  void print_once(const std::string& line, std::uint64_t round);

  const Checkpoint* load();
  void checkpoint(std::span<const std::byte> global,
                  std::optional<std::span<const std::byte>> local);
  void finalize();

 private:
  template <class Work>
  Session::Work recovering(const Work& work);
  void recover(Group& group);
  std::string position() const;
  void stop_logging();
  const Bytes* recall(const FrameHeader& header);
  void begin_call(Call call);
  void count_checkpoint();

  // Where the program is, in terms that are the same for every start of it.
  struct Place {
    std::uint64_t stage = 0;  // 0 during set-up, and then 1 + the version
    std::uint64_t calls = 0;  // begun in that stage
    std::uint64_t lines = 0;  // since the last of them began
  };

  Session& session_;
  std::uint64_t log_limit_;
  std::optional<Roster> roster_;
  std::optional<History> history_;
  Place place_;
  bool is_training_ = false;
  bool started_ = false;                    // the constructor has returned to the program
  std::optional<std::uint32_t> recovered_;  // the last generation in which `recover` completed
};

}  // namespace treering
