#include <sched.h>
#include <sys/eventfd.h>

#include <condition_variable>
#include <thread>

#include "base/start_thread.h"
#include "net/link_address.h"
#include "net/network.h"

namespace treering {
namespace {

class TcpNetwork final : public Network {
 public:
  TcpNetwork(const Token& token, std::uint16_t port)
      : token_(token), address_(port), interrupt_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (!interrupt_) fail("cannot create an event descriptor: {}", system_message());
  }

  Clock::time_point now() const override { return Clock::now(); }
  CpuShare measure_cpu_share(double seconds) override {
    return treering::measure_cpu_share(seconds);
  }

  EventLoop& loop() override { return reactor_; }

  void start(std::function<void(const std::exception&)> on_error) override {
    thread_ = start_thread("talk to the tracker", [this, on_error] {
      try {
        reactor_.run();
      } catch (const std::exception& error) {
        on_error(error);
      }
    });
  }

  void stop() override {
    reactor_.stop();
    thread_.join();
  }

  void dial_tracker(const Address& address, double timeout, OnDialled on_done) override {
    dial(reactor_, address, token_, {}, timeout, std::move(on_done));
  }

  void dial_peer(const Peer& peer, Caller caller, double timeout, OnDialled on_done) override {
    dial(reactor_, address_.way_to(peer.address), token_, caller, timeout, std::move(on_done),
         peer.listener);
  }

  Address listen(const Dialled& tracker, OnCaller on_caller) override {
    address_.listen(reactor_, tracker, token_, std::move(on_caller));
    return address_.announced();
  }

  std::uint64_t listener_id() const override { return address_.id(); }

  void sleep(std::unique_lock<std::mutex>& lock, double seconds) override {
    woken_.wait_for(lock, Seconds(seconds));
  }

  void poll(std::span<pollfd> watched, int milliseconds) override {
    ::poll(watched.data(), watched.size(), milliseconds);
  }

  void yield() override { ::sched_yield(); }
  void wake() override { woken_.notify_all(); }
  int interrupt() const override { return interrupt_.get(); }

  void set_interrupt(bool is_set) override {
    eventfd_t ignored = 0;
    is_set ? ::eventfd_write(interrupt_.get(), 1) : ::eventfd_read(interrupt_.get(), &ignored);
  }

 private:
  Token token_;
  LinkAddress address_;
  Descriptor interrupt_;
  std::condition_variable woken_;
  Reactor reactor_;
  std::thread thread_;
};

}  // namespace

std::shared_ptr<Network> tcp_network(const Token& token, std::uint16_t port) {
  return std::make_shared<TcpNetwork>(token, port);
}

}  // namespace treering
