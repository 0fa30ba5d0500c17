#pragma once

// What a launcher and its agent on another host say to each other, over the agent's standard input
// and output. Each message is a marked line, since srun holds back what is not yet a line, and
// login scripts print lines of their own. The agent's first line is its version, as plain text.

#include <string>
#include <variant>
#include <vector>

#include "base/serial.h"
#include "tracker/launch/processes.h"
#include "tracker/server/console.h"

namespace treering::agent {

inline constexpr double kPulseSeconds = 0.5;

struct Setting {
  std::string name;
  std::string value;
  auto fields() { return std::tie(name, value); }
};

// The launcher's messages. This one comes first.
struct Setup {
  Program program;
  double lease = 0;  // seconds of silence after which the agent kills its workers
  double grace = 0;  // that they get when the agent is told to stop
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
// Both sides send it.
struct Pulse {
  bool paused = false;  // the launcher can take no more output
  auto fields() { return std::tie(paused); }
};

// The agent's messages.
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
  auto fields() { return std::tie(task, status, signal); }
};

using Order = std::variant<Setup, Start, Kill, Stop, Pulse>;
using Report = std::variant<Ready, Refused, Started, Output, Exited, Pulse>;

std::string to_line(std::span<const std::byte> message);

// Finds the messages in a stream.
class LineReader {
 public:
  // Returns those that `text` completes.
  std::vector<Bytes> add(std::string_view text);

 private:
  std::string line_;
};

}  // namespace treering::agent
