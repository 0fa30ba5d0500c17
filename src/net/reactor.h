#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "base/system.h"
#include "io/file.h"
#include "net/event_loop.h"

namespace asio {
class io_context;  // NOLINT(readability-identifier-naming)
}  // namespace asio

namespace treering {

// One thread's event loop. It keeps Asio's headers out of everything above src/net. Only `post` and
// `stop` may be called from another thread.
class Reactor final : public EventLoop {
 public:
  Reactor();
  ~Reactor() override;

  // Runs handlers until `stop` is called.
  void run();
  void stop();

  void post(Action action) override;
  void after(double seconds, Action action) override;
  std::unique_ptr<Watch> watch(int descriptor) override;
  void on_signals(const std::vector<int>& signals, const std::function<void(int)>& action);

  // Calls `on_text` with the data from a pipe, and with empty text at its end. It does not read
  // while `paused` returns true.
  void read_pipe(Descriptor pipe, std::function<void(std::string_view)> on_text,
                 std::function<bool()> paused = {});

  asio::io_context& context() { return *context_; }

 private:
  std::unique_ptr<asio::io_context> context_;
};

}  // namespace treering
