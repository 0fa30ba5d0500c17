#pragma once

#include "collective/session.h"
#include "fiber.h"
#include "wires.h"

namespace treering::simulation {

// A worker's process: a real Session on a fiber, to which this is the network and the clock.
class Process final : public Network {
 public:
  using Program = std::function<void(Session&, Process&)>;

  struct Exit {
    int status = 0;
    int signal = 0;
    std::string error;
    bool is_violation = false;
  };

  // The program starts at the world's next step.
  Process(World& world, Wires& wires, Host& host, JobConfig job, const Program& program,
          std::function<void(const Exit&)> on_exit);

  std::uint32_t task() const { return task_; }
  Host& host() { return host_; }
  void kill();

  // For the program: lets up to that much time pass.
  void compute(double most_seconds);
  // Lets exactly that much pass, or several times as much on a weak host.
  void work(double seconds);

  Clock::time_point now() const override { return world_.now(); }
  CpuShare measure_cpu_share(double seconds) override;
  EventLoop& loop() override { return loop_; }
  void start(std::function<void(const std::exception&)> on_error) override {
    host_.on_error = std::move(on_error);
  }
  void stop() override { wires_.bury(host_); }
  void dial_tracker(const Address& address, double timeout, OnDialled on_done) override;
  void dial_peer(const Peer& peer, Caller caller, double timeout, OnDialled on_done) override;
  Address listen(const Dialled& tracker, OnCaller on_caller) override;
  std::uint64_t listener_id() const override { return listener_id_; }
  void sleep(std::unique_lock<std::mutex>& lock, double seconds) override;
  void poll(std::span<pollfd> watched, int milliseconds) override;
  void yield() override {}
  void wake() override;
  int interrupt() const override { return kInterrupt; }
  void set_interrupt(bool is_set) override;

 private:
  static constexpr int kInterrupt = -2;

  void run(const JobConfig& job, const Program& program);
  void suspend(double seconds);
  void pass(double seconds);
  void resume_at(Clock::time_point time);
  void resume();

  World& world_;
  Wires& wires_;
  Host& host_;
  HostLoop loop_;
  std::uint32_t task_;
  std::uint64_t listener_id_;
  std::function<void(const Exit&)> on_exit_;
  Exit exit_;
  std::uint64_t resumptions_ = 0;  // so that a timer from an earlier suspension does nothing
  bool is_interrupted_ = false;
  std::unique_ptr<Fiber> fiber_;  // null once the process has exited
};

}  // namespace treering::simulation
