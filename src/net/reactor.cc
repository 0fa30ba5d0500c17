#include "net/reactor.h"

#include <array>
#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <asio/post.hpp>
#include <asio/signal_set.hpp>
#include <asio/steady_timer.hpp>

namespace treering {
namespace {

void keep_watching(const std::shared_ptr<asio::signal_set>& set,
                   const std::function<void(int)>& action) {
  set->async_wait([set, action](std::error_code error, int signal) {
    if (error) return;
    action(signal);
    keep_watching(set, action);
  });
}

struct PipeWatch {
  Reactor& reactor;
  asio::posix::stream_descriptor pipe;
  std::function<void(std::string_view)> on_text;
  std::function<bool()> paused;
  std::array<char, 1 << 14> buffer{};
};

void keep_watching(const std::shared_ptr<PipeWatch>& self) {
  if (self->paused && self->paused())
    return self->reactor.after(0.005, [self] { keep_watching(self); });
  self->pipe.async_read_some(asio::buffer(self->buffer),
                             [self](std::error_code error, std::size_t size) {
                               self->on_text({self->buffer.data(), size});
                               if (!error) keep_watching(self);
                             });
}

class DescriptorWatch final : public EventLoop::Watch {
 public:
  DescriptorWatch(asio::io_context& context, int descriptor) : watched_(context, descriptor) {}
  ~DescriptorWatch() override { watched_.release(); }

  void when_readable(EventLoop::Action action) override {
    when(asio::posix::descriptor_base::wait_read, std::move(action));
  }
  void when_writable(EventLoop::Action action) override {
    when(asio::posix::descriptor_base::wait_write, std::move(action));
  }

 private:
  void when(asio::posix::descriptor_base::wait_type event, EventLoop::Action action) {
    watched_.async_wait(event, [action = std::move(action),
                                alive = std::weak_ptr(alive_)](std::error_code /*error*/) {
      if (!alive.expired()) action();
    });
  }

  asio::posix::stream_descriptor watched_;
  // Asio cannot cancel a wait that has ended, but whose handler has yet to run.
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace

Reactor::Reactor() : context_(std::make_unique<asio::io_context>(1)) {}
Reactor::~Reactor() = default;

void Reactor::run() {
  const auto keep_running = asio::make_work_guard(*context_);
  context_->run();
}

void Reactor::stop() { context_->stop(); }

void Reactor::post(Action action) { asio::post(*context_, std::move(action)); }

void Reactor::after(double seconds, Action action) {
  const auto timer = std::make_shared<asio::steady_timer>(*context_, to_duration(seconds));
  timer->async_wait([timer, action = std::move(action)](std::error_code error) {
    if (!error) action();
  });
}

std::unique_ptr<EventLoop::Watch> Reactor::watch(int descriptor) {
  return std::make_unique<DescriptorWatch>(*context_, descriptor);
}

void Reactor::on_signals(const std::vector<int>& signals, const std::function<void(int)>& action) {
  const auto set = std::make_shared<asio::signal_set>(*context_);
  for (const int signal : signals) set->add(signal);
  keep_watching(set, action);
}

void Reactor::read_pipe(Descriptor pipe, std::function<void(std::string_view)> on_text,
                        std::function<bool()> paused) {
  keep_watching(std::make_shared<PipeWatch>(
      PipeWatch{*this, asio::posix::stream_descriptor(*context_, pipe.release()),
                std::move(on_text), std::move(paused)}));
}

}  // namespace treering
