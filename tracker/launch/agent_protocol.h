#pragma once

// The messages between a launcher and its agent on another host, sent over the agent's standard
// input and output. Each message is one line, because srun buffers by line, and has a prefix,
// because login scripts print lines too. The agent's first message is its version, as plain text.

#include <string>
#include <variant>
#include <vector>

#include "base/serial.h"
#include "base/setting.h"
#include "tracker/launch/processes.h"
#include "tracker/server/console.h"

namespace treering::agent {

inline constexpr double kHeartbeatSeconds = 0.5;

// The launcher sends the following messages, starting with Setup.
struct Setup {
  Program program;
  double lease = 0;  // seconds of silence after which the agent kills its workers
  double grace = 0;  // seconds between SIGTERM and SIGKILL, if the agent gets a signal to stop
  auto fields() { return std::tie(program, lease, grace); }
};
struct Start {
  std::uint32_t task = 0;
  std::vector<Setting> variables;
  auto fields() { return std::tie(task, variables); }
};
struct Kill {
  std::uint32_t task = 0;
  auto fields() { return std::tie(task); }
};
struct Stop {
  std::optional<double> grace;
  auto fields() { return std::tie(grace); }
};
// Both sides send heartbeats.
struct Heartbeat {
  bool paused = false;  // asks the agent to stop forwarding output for now
  auto fields() { return std::tie(paused); }
};

// The agent sends the following messages.
struct Ready {};
struct Refused {
  Failure failure;
  auto fields() { return std::tie(failure); }
};
struct Started {
  std::uint32_t task = 0;
  std::int32_t pid = 0;
  auto fields() { return std::tie(task, pid); }
};
struct Output {
  Console::Stream stream = Console::Stream::kResults;
  std::string text;
  auto fields() { return std::tie(stream, text); }
};
struct Exited {
  std::uint32_t task = 0;
  std::int32_t status = 0;
  std::int32_t signal = 0;
  bool out_of_memory = false;
  auto fields() { return std::tie(task, status, signal, out_of_memory); }
};

using Request = std::variant<Setup, Start, Kill, Stop, Heartbeat>;
using Report = std::variant<Ready, Refused, Started, Output, Exited, Heartbeat>;

std::string to_line(std::span<const std::byte> message);

// Extracts the messages from a stream of text, and skips all other lines.
class LineReader {
 public:
  // Returns the messages that `text` completes.
  std::vector<Bytes> add(std::string_view text);

 private:
  std::string line_;
};

}  // namespace treering::agent
