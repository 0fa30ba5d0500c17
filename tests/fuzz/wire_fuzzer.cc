// A libFuzzer target; see tests/fuzz/run. Each input is used twice: as one frame for the decoder,
// and as the script of a job, in which honest and arbitrary messages reach the real state machines.

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "base/overloaded.h"
#include "base/serial.h"
#include "base/text.h"
#include "collective/job_archive.h"
#include "collective/membership.h"
#include "tracker/server/tracker.h"

namespace treering {
namespace {

void require(bool holds, const char* what) {
  if (holds) return;
  fmt::print(stderr, "it is not true that {}\n", what);
  std::abort();
}

template <class Message>
Message through_the_wire(const Message& sent) {
  const Bytes bytes = encode(sent);
  auto received = decode<Message>(bytes);
  require(encode(received) == bytes, "a message survives encoding and decoding");
  return received;
}

template <class Message>
void check_frame(std::span<const std::byte> frame) {
  Message decoded;
  try {
    decoded = decode<Message>(frame);
  } catch (const Error&) {
    return;
  }
  // Any byte but 0 is read as true, and written as 1.
  const auto same = [](std::byte in, std::byte out) {
    return in == out || (in != std::byte{0} && out == std::byte{1});
  };
  require(std::ranges::equal(frame, encode(through_the_wire(decoded)), same),
          "a frame survives decoding and encoding");
}

void check_shown(const std::string& text) {
  const std::string shown = printable(text);
  require(is_utf8(shown) && shown.find_first_of("\x1b\a\b\r") == std::string::npos &&
              shown.find("\u009b") == std::string::npos,
          "what is shown holds no terminal controls");
}

enum class Move : std::uint8_t {
  kStart,
  kDial,
  kHangUp,
  kExit,
  kBreak,
  kResume,
  kFinish,
  kWait,
  kRestartTracker,
  kSendAnything,
  kHearAnything,
  kFail,
  kBeat,
  kDialWithAnyStanding,
  kArchive,
  kCount,
};

// A tracker and its workers, with the server's and the launcher's parts played here. Honest moves
// take a byte or two, so that short scripts get deep into a job.
class Job {
 public:
  explicit Job(std::span<const std::byte> script)
      : script_(script), options_(read_options()), tracker_(options_, ++last_id_, now_) {
    for (std::uint32_t slot = 0; slot < kSlots; ++slot) start(slot, 0);
  }

  // Throws an Error where the script ends, or stops making sense.
  Move next_move() { return static_cast<Move>(below(static_cast<unsigned>(Move::kCount))); }

  void play(Move move) {
    const std::uint32_t slot = below(kSlots);
    Worker& worker = workers_.at(slot);
    const std::uint32_t generation = worker.membership.assignment().generation;
    for (const WorkerMessage& message : std::exchange(*worker.outbox, {})) send(worker, message);
    switch (move) {
      case Move::kStart: return start(slot, below(3));
      case Move::kDial: return dial(worker, std::nullopt);
      case Move::kDialWithAnyStanding: return dial(worker, script_.next<message::Standing>());
      case Move::kFail:
        return send(worker, message::Failed{{static_cast<int>(below(3)), "it\nfailed"}});
      case Move::kBeat: return send(worker, message::Heartbeat{static_cast<double>(below(3))});
      case Move::kHangUp: return hang_up(worker);
      case Move::kExit: return report_exit(slot);
      case Move::kBreak: return send(worker, message::Broken{generation, "a link broke"});
      case Move::kResume:
        return send(worker, message::Resumed{generation, std::to_string(below(2))});
      case Move::kFinish: return send(worker, message::Finished{generation});
      case Move::kWait:
        now_ += std::chrono::milliseconds(100 * below(8));
        return step(event::Tick{});
      case Move::kRestartTracker: return restart_tracker();
      case Move::kSendAnything:
        if (worker.connection == 0) worker.connection = ++last_id_;
        return send(worker, script_.next<WorkerMessage>());
      case Move::kArchive: worker.archive.add("topic", Bytes(std::size_t{below(8)} << 16U)); return;
      default: return hear(worker, script_.next<TrackerMessage>());
    }
  }

 private:
  // More than there are tasks, so that some processes are rivals.
  static constexpr std::uint32_t kSlots = 6;

  struct Worker {
    Membership membership{{}};
    ConnectionId connection = 0;
    std::shared_ptr<std::vector<WorkerMessage>> outbox =
        std::make_shared<std::vector<WorkerMessage>>();
    JobArchive archive{
        [outbox = outbox](const WorkerMessage& message) { outbox->push_back(message); }};
  };

  std::uint32_t below(unsigned limit) { return script_.next<std::uint8_t>() % limit; }

  TrackerOptions read_options() {
    TrackerOptions options{.workers = 1 + below(4), .timeouts = {1, 2}, .slow_seconds = 1};
    options.min_workers = below(options.workers + 1);
    if (below(2) == 1) options.max_restarts = below(3);
    return options;
  }

  // The process that was in the slot vanishes without a word.
  void start(std::uint32_t slot, std::uint32_t attempt) {
    workers_.at(slot) = {Membership({.version = std::string(version()),
                                     .task = slot % options_.workers,
                                     .attempt = attempt,
                                     .process = ++last_id_,
                                     .can_shrink = slot + 1 < kSlots,
                                     .command = {{"--model", attempt < 2 ? "ours" : "other"}},
                                     .invocation = slot % 2 == 0 ? 0 : slot})};
  }

  void dial(Worker& worker, const std::optional<message::Standing>& forged) {
    hang_up(worker);
    worker.connection = ++last_id_;
    message::Join join = worker.membership.greeting({"host", 1}, now_);
    if (forged) join.standing = forged;
    send(worker, join);
  }

  void send(Worker& worker, const WorkerMessage& outgoing) {
    worker.membership.tell(outgoing);
    has_passed_milestone_ |= std::holds_alternative<message::Milestone>(outgoing);
    if (worker.connection != 0)
      step(event::Received{worker.connection, through_the_wire(outgoing)});
  }

  void hear(Worker& worker, const TrackerMessage& incoming) const {
    worker.membership.hear(incoming, now_);
    worker.archive.hear(incoming);
  }

  void hang_up(Worker& worker) {
    const ConnectionId connection = std::exchange(worker.connection, 0);
    if (connection != 0) step(event::Disconnected{connection, "its connection closed"});
  }

  void report_exit(std::uint32_t slot) {
    if (!options_.max_restarts) return;
    const auto status = static_cast<int>(below(4));
    const std::uint32_t task = slot % options_.workers;
    step(status == 3 ? event::Exited{task, 0, SIGKILL} : event::Exited{task, status});
  }

  void restart_tracker() {
    for (Worker& worker : workers_) worker.connection = 0;
    tracker_ = Tracker(options_, ++last_id_, now_);
    ended_ = false;
  }

  void step(const Event& event) {
    const Overloaded carry_out{
        [this](const action::Send& sent) { deliver(sent); },
        [this](const action::Close& closed) {
          for (Worker& worker : workers_) {
            if (worker.connection == closed.connection) worker.connection = 0;
          }
        },
        [](const action::Print& print) { check_shown(print.text); },
        [](const action::Notify& notify) { check_shown(notify.text); },
        [this](const action::Kill& kill) { check_launcher_can(kill.task); },
        [this](const action::Restart& restart) {
          check_launcher_can(restart.task);
          require(has_passed_milestone_ || restart.attempt <= options_.max_restarts,
                  "restarts keep to their limit");
          start(restart.task, restart.attempt);
        },
        [this](const action::End& end) {
          require(!std::exchange(ended_, true), "a job ends once");
          require(!end.failure || end.failure->status != 0, "a failed job has a status");
        }};
    try {
      for (const Action& decided : tracker_.step(event, now_)) std::visit(carry_out, decided);
    } catch (const Error& error) {
      fmt::print(stderr, "{}\n", error.what());
      require(false, "the tracker takes any event, and workers take its answers");
    }
  }

  void check_launcher_can(std::uint32_t task) const {
    require(options_.max_restarts && task < options_.workers && !ended_,
            "only the tasks of a launcher's running job are killed and restarted");
  }

  void deliver(const action::Send& sent) {
    if (const auto* assignment = std::get_if<message::Assignment>(&sent.message)) {
      const std::vector<Peer>& peers = assignment->peers;
      require(!ended_ && assignment->rank < peers.size() && peers.back().task < options_.workers,
              "an assignment is to a place in a running job");
      require(std::ranges::adjacent_find(peers, std::greater_equal{}, &Peer::task) == peers.end(),
              "ranks are in the order of their tasks, and no task has two");
    }
    for (Worker& worker : workers_) {
      if (worker.connection == sent.to) hear(worker, through_the_wire(sent.message));
    }
  }

  serial::Reader script_;
  TrackerOptions options_;
  std::uint64_t last_id_ = 0;
  Clock::time_point now_;
  Tracker tracker_;
  std::array<Worker, kSlots> workers_;
  bool ended_ = false;
  bool has_passed_milestone_ = false;
};

void play(std::span<const std::byte> script) {
  try {
    Job job(script);
    while (true) job.play(job.next_move());
  } catch (const Error&) {
    return;
  }
}

}  // namespace
}  // namespace treering

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto input = std::as_bytes(std::span(data, size));
  treering::check_frame<treering::WorkerMessage>(input);
  treering::check_frame<treering::TrackerMessage>(input);
  treering::play(input);
  return 0;
}
