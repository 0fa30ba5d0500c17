#pragma once

#include <map>
#include <vector>

#include "net/reactor.h"
#include "tracker/launch/agent_protocol.h"
#include "tracker/launch/hosts.h"
#include "tracker/launch/workers.h"

namespace treering {

// Runs workers through an agent on another host, for the life of one connection. All of the host's
// workers share that connection, which avoids sshd's limit on concurrent logins (MaxStartups).
class RemoteWorkers final : public Workers {
 public:
  struct Loss {
    std::string cause;
    bool had_workers = false;
    std::vector<event::Exited> dead;
    std::vector<std::uint32_t> unstarted;
  };

  struct HostEvents {
    std::function<void()> on_ready;                  // the host has passed the check
    std::function<void(const Failure&)> on_refusal;  // the host cannot run the command
    std::function<void(const Loss&)> on_loss;        // no event follows this one
  };

  RemoteWorkers(Reactor& reactor, ChildProcesses& children, Host host, const std::string& ssh,
                agent::Setup setup, Events events, HostEvents host_events);

  // The request is queued until the host is ready.
  void start(std::uint32_t task, const Environment& variables) override;
  void kill(std::uint32_t task) override;
  void stop(std::optional<double> grace) override;
  bool is_idle() const override { return stage_ == Stage::kClosed; }

 private:
  enum class Stage : std::uint8_t { kConnecting, kChecking, kReady, kClosed };

  void read(std::string_view text);
  void check_version(const Bytes& their_version);
  void receive(const agent::Report& report);
  void send(const agent::Request& request);
  void flush();
  void tick();
  std::string describe_end(const ChildProcesses::Exit& exit) const;
  void close(const std::string& cause);

  ChildProcesses& children_;
  Host host_;
  agent::Setup setup_;
  Events events_;
  HostEvents host_events_;
  Stage stage_ = Stage::kConnecting;
  pid_t remote_shell_ = 0;  // the ssh or srun process
  Descriptor input_;
  int open_pipes_ = 2;
  agent::LineReader reader_;
  std::string unsent_;
  std::string stderr_tail_;  // the last bytes of the remote shell's standard error
  std::map<std::uint32_t, agent::Start> unstarted_;
  std::map<std::uint32_t, pid_t> running_;
  double silence_ = 0;
  double since_heartbeat_ = 0;
  double since_exit_ = 0;
  bool had_workers_ = false;
  bool paused_ = false;
  bool stopping_ = false;
};

}  // namespace treering
