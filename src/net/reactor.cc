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

void watch(const std::shared_ptr<asio::signal_set>& set, const std::function<void(int)>& action) {
  set->async_wait([set, action](std::error_code error, int signal) {
    if (error) return;
    action(signal);
    watch(set, action);
  });
}

struct PipeWatch {
  Reactor& reactor;
  asio::posix::stream_descriptor pipe;
  std::function<void(std::string_view)> on_text;
  std::function<bool()> paused;
  std::array<char, 1 << 14> buffer{};
};

void watch(const std::shared_ptr<PipeWatch>& self) {
  if (self->paused && self->paused()) return self->reactor.after(0.005, [self] { watch(self); });
  self->pipe.async_read_some(asio::buffer(self->buffer),
                             [self](std::error_code error, std::size_t size) {
                               self->on_text({self->buffer.data(), size});
                               if (!error) watch(self);
                             });
}

}  // namespace

Reactor::Reactor() : context_(std::make_unique<asio::io_context>(1)) {}
Reactor::~Reactor() = default;

void Reactor::run() {
  const auto keep_running = asio::make_work_guard(*context_);
  context_->run();
}

void Reactor::stop() { context_->stop(); }

void Reactor::post(std::function<void()> action) { asio::post(*context_, std::move(action)); }

void Reactor::after(double seconds, std::function<void()> action) {
  const auto timer = std::make_shared<asio::steady_timer>(*context_, to_duration(seconds));
  timer->async_wait([timer, action = std::move(action)](std::error_code error) {
    if (!error) action();
  });
}

void Reactor::every(double seconds, const std::function<void()>& action) {
  after(seconds, [this, seconds, action] {
    action();
    every(seconds, action);
  });
}

void Reactor::on_signals(const std::vector<int>& signals, const std::function<void(int)>& action) {
  const auto set = std::make_shared<asio::signal_set>(*context_);
  for (const int signal : signals) set->add(signal);
  watch(set, action);
}

void Reactor::read_pipe(Descriptor pipe, std::function<void(std::string_view)> on_text,
                        std::function<bool()> paused) {
  watch(std::make_shared<PipeWatch>(
      PipeWatch{*this, asio::posix::stream_descriptor(*context_, pipe.release()),
                std::move(on_text), std::move(paused)}));
}

}  // namespace treering
